/* A gravitational simulation of a star and its planets.
 *
 * Integrates nearly circular orbits with the leapfrog method, in units where
 * the gravitational constant is one. The orbits are well apart, so rounding
 * errors stay far below the digits printed.
 *
 * Checks: energy, momentum and angular momentum are conserved, the planets
 * move, and running time backwards brings every body back to its start.
 */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { BODIES = 16, STEPS = 24000 };

static const double TIME_STEP = 0.002;

typedef struct {
    double x, y, z;
} Vector;

typedef struct {
    Vector position, velocity, acceleration;
    double mass;
} Body;

typedef struct {
    double energy;
    Vector momentum, angular_momentum;
} Invariants;

static uint64_t random_state = 15;

static uint32_t random_below(uint32_t bound) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(random_state >> 33) % bound;
}

static double random_between(double low, double high) {
    return low + (high - low) * random_below(1 << 20) / (1 << 20);
}

static void add_scaled(Vector *sum, const Vector *v, double factor) {
    sum->x += v->x * factor;
    sum->y += v->y * factor;
    sum->z += v->z * factor;
}

static double length_squared(const Vector *v) { return v->x * v->x + v->y * v->y + v->z * v->z; }

static double distance(Vector a, Vector b) {
    add_scaled(&a, &b, -1);
    return sqrt(length_squared(&a));
}

static Vector cross(Vector a, Vector b) {
    return (Vector){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

static void create_system(Body *bodies) {
    bodies[0] = (Body){.mass = 1};
    for (int i = 1; i < BODIES; i++) {
        double radius = 0.5 + 0.5 * i;
        double angle = random_between(0, 6.28);
        double tilt = random_between(-0.05, 0.05);
        double speed = random_between(0.995, 1.005) / sqrt(radius);
        bodies[i] = (Body){
            .position = {radius * cos(angle), radius * sin(angle), 0},
            .velocity = {-speed * sin(angle), speed * cos(angle), speed * tilt},
            .mass = random_between(1e-6, 2e-5),
        };
        add_scaled(&bodies[0].velocity, &bodies[i].velocity, -bodies[i].mass);
    }
}

static void compute_accelerations(Body *bodies) {
    for (int i = 0; i < BODIES; i++) bodies[i].acceleration = (Vector){0, 0, 0};
    for (Body *a = bodies; a < bodies + BODIES; a++) {
        for (Body *b = a + 1; b < bodies + BODIES; b++) {
            Vector apart = {b->position.x - a->position.x, b->position.y - a->position.y,
                            b->position.z - a->position.z};
            double squared = length_squared(&apart);
            double pull = 1 / (squared * sqrt(squared));
            add_scaled(&a->acceleration, &apart, b->mass * pull);
            add_scaled(&b->acceleration, &apart, -a->mass * pull);
        }
    }
}

static void simulate(Body *bodies, double dt) {
    compute_accelerations(bodies);
    for (int step = 0; step < STEPS; step++) {
        for (Body *b = bodies; b < bodies + BODIES; b++) {
            add_scaled(&b->velocity, &b->acceleration, dt / 2);
            add_scaled(&b->position, &b->velocity, dt);
        }
        compute_accelerations(bodies);
        for (Body *b = bodies; b < bodies + BODIES; b++)
            add_scaled(&b->velocity, &b->acceleration, dt / 2);
    }
}

static Invariants measure(const Body *bodies) {
    Invariants total = {0};
    for (const Body *a = bodies; a < bodies + BODIES; a++) {
        Vector turning = cross(a->position, a->velocity);
        add_scaled(&total.momentum, &a->velocity, a->mass);
        add_scaled(&total.angular_momentum, &turning, a->mass);
        total.energy += a->mass * length_squared(&a->velocity) / 2;
        for (const Body *b = bodies; b < a; b++)
            total.energy -= a->mass * b->mass / distance(a->position, b->position);
    }
    return total;
}

/* False for NaN. */
static bool within(double error, double tolerance) { return fabs(error) <= tolerance; }

static int fail(const char *message) {
    fprintf(stderr, "nbody: %s\n", message);
    return 1;
}

int main(void) {
    Body bodies[BODIES];
    Vector starts[BODIES];
    create_system(bodies);
    for (int i = 0; i < BODIES; i++) starts[i] = bodies[i].position;
    Invariants before = measure(bodies);

    simulate(bodies, TIME_STEP);
    Invariants after = measure(bodies);
    Vector inner = bodies[1].position, outer = bodies[BODIES - 1].position;
    if (!within(after.energy / before.energy - 1, 1e-7)) return fail("energy is not conserved");
    if (!within(distance(before.momentum, after.momentum), 1e-14))
        return fail("momentum is not conserved");
    if (!within(distance(before.angular_momentum, after.angular_momentum), 1e-14))
        return fail("angular momentum is not conserved");
    if (within(distance(outer, starts[BODIES - 1]), 1)) return fail("the planets did not move");

    simulate(bodies, -TIME_STEP);
    for (int i = 0; i < BODIES; i++)
        if (!within(distance(bodies[i].position, starts[i]), 1e-8))
            return fail("a body did not return to its start");

    printf("bodies %d, steps %d\n", BODIES, STEPS);
    printf("energy %.5e\n", after.energy);
    printf("inner planet %.4f %.4f %.4f\n", inner.x, inner.y, inner.z);
    printf("outer planet %.4f %.4f %.4f\n", outer.x, outer.y, outer.z);
    return 0;
}
