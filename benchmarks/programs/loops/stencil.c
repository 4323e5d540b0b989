/* Loop kernel: a three-point stencil that spreads heat along a rod.
 *
 * The ends are held at zero and the rod starts as a sum of sine waves.
 *
 * Check: each wave has decayed by the factor that theory gives for it.
 */
#include <math.h>
#include <stdint.h>
#include <stdio.h>

/* An odd length leaves a remainder for every vector width and unroll factor. */
enum { LENGTH = 1021, STEPS = 110000, WAVES = 6 };

static const double PI = 3.14159265358979323846;

static uint64_t random_state = 23;

static uint32_t random_below(uint32_t bound) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(random_state >> 33) % bound;
}

__attribute__((noinline)) static void diffuse(double *restrict next, const double *restrict now,
                                              int length) {
    for (int i = 1; i < length - 1; i++) next[i] = 0.25 * (now[i - 1] + now[i + 1]) + 0.5 * now[i];
}

static double predict(const double *amplitudes, int at, int steps) {
    double heat = 0;
    for (int wave = 0; wave < WAVES; wave++) {
        double frequency = PI * (wave + 1) / (LENGTH - 1);
        heat += amplitudes[wave] * sin(frequency * at) * pow(0.5 + 0.5 * cos(frequency), steps);
    }
    return heat;
}

int main(void) {
    static double rods[2][LENGTH];
    double amplitudes[WAVES];
    for (int wave = 0; wave < WAVES; wave++) amplitudes[wave] = 10 + random_below(90);
    for (int i = 1; i < LENGTH - 1; i++) rods[0][i] = predict(amplitudes, i, 0);

    for (int step = 0; step < STEPS; step++) diffuse(rods[(step + 1) % 2], rods[step % 2], LENGTH);

    const double *rod = rods[STEPS % 2];
    double total = 0;
    for (int i = 0; i < LENGTH; i++) {
        if (!(fabs(rod[i] - predict(amplitudes, i, STEPS)) < 1e-7)) {
            fprintf(stderr, "stencil: point %d is wrong\n", i);
            return 1;
        }
        total += rod[i];
    }
    printf("length %d, steps %d\n", LENGTH, STEPS);
    printf("mean heat %.4f, middle %.4f\n", total / LENGTH, rod[LENGTH / 2]);
    return 0;
}
