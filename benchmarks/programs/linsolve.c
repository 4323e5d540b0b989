/* Dense linear systems solved three ways.
 *
 * Builds symmetric positive definite systems with known integer solutions and
 * solves each by Cholesky factorisation, by conjugate gradients and, after
 * shuffling its rows, by Gaussian elimination with partial pivoting.
 *
 * Checks: all three methods recover the known solution, the two factorisations
 * give the same determinant, and a singular matrix is reported as such.
 */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { N = 72, SYSTEMS = 200 };

typedef struct {
    double a[N][N], b[N];
} System;

static uint64_t random_state = 17;

static uint32_t random_below(uint32_t bound) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(random_state >> 33) % bound;
}

static double dot(const double *u, const double *v, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++) sum += u[i] * v[i];
    return sum;
}

static void add_scaled(double *sum, const double *v, double factor, int count) {
    for (int i = 0; i < count; i++) sum[i] += factor * v[i];
}

static void swap(double *a, double *b) {
    double held = *a;
    *a = *b;
    *b = held;
}

static void swap_rows(System *s, int first, int second) {
    for (int column = 0; column < N; column++) swap(&s->a[first][column], &s->a[second][column]);
    swap(&s->b[first], &s->b[second]);
}

/* A dominant diagonal makes the matrix positive definite. */
static void random_system(System *s, double *solution) {
    for (int row = 0; row < N; row++) {
        solution[row] = (int)random_below(201) - 100;
        s->a[row][row] = 4 * N + random_below(4 * N);
        for (int column = 0; column < row; column++)
            s->a[row][column] = s->a[column][row] = (int)random_below(9) - 4;
    }
    for (int row = 0; row < N; row++) s->b[row] = dot(s->a[row], solution, N);
}

/* Destroys the system. The determinant is given as the log of its magnitude. */
static bool solve_gauss(System *s, double *x, double *log_determinant) {
    *log_determinant = 0;
    for (int k = 0; k < N; k++) {
        int pivot = k;
        for (int row = k + 1; row < N; row++)
            if (fabs(s->a[row][k]) > fabs(s->a[pivot][k])) pivot = row;
        if (fabs(s->a[pivot][k]) < 1e-9) return false;
        swap_rows(s, k, pivot);
        *log_determinant += log(fabs(s->a[k][k]));
        for (int row = k + 1; row < N; row++) {
            double factor = s->a[row][k] / s->a[k][k];
            add_scaled(s->a[row] + k, s->a[k] + k, -factor, N - k);
            s->b[row] -= factor * s->b[k];
        }
    }
    for (int k = N - 1; k >= 0; k--)
        x[k] = (s->b[k] - dot(s->a[k] + k + 1, x + k + 1, N - k - 1)) / s->a[k][k];
    return true;
}

static bool solve_cholesky(const System *s, double *x, double *log_determinant) {
    static double lower[N][N];
    *log_determinant = 0;
    for (int row = 0; row < N; row++) {
        for (int k = 0; k < row; k++)
            lower[row][k] = (s->a[row][k] - dot(lower[row], lower[k], k)) / lower[k][k];
        double square = s->a[row][row] - dot(lower[row], lower[row], row);
        if (square <= 0) return false;
        lower[row][row] = sqrt(square);
        *log_determinant += log(square);
        x[row] = (s->b[row] - dot(lower[row], x, row)) / lower[row][row];
    }
    for (int row = N - 1; row >= 0; row--) {
        x[row] /= lower[row][row];
        add_scaled(x, lower[row], -x[row], row);
    }
    return true;
}

static bool solve_conjugate_gradients(const System *s, double *x) {
    double residual[N], direction[N], image[N];
    for (int i = 0; i < N; i++) {
        x[i] = 0;
        residual[i] = direction[i] = s->b[i];
    }
    double error = dot(residual, residual, N);
    for (int iteration = 0; iteration < N && error > 1e-14; iteration++) {
        for (int row = 0; row < N; row++) image[row] = dot(s->a[row], direction, N);
        double step = error / dot(direction, image, N), previous = error;
        add_scaled(x, direction, step, N);
        add_scaled(residual, image, -step, N);
        error = dot(residual, residual, N);
        for (int i = 0; i < N; i++) direction[i] = residual[i] + error / previous * direction[i];
    }
    return error <= 1e-14;
}

static bool same_vector(const double *u, const double *v) {
    for (int i = 0; i < N; i++)
        if (!(fabs(u[i] - v[i]) < 1e-7)) return false;
    return true;
}

static int fail(const char *message) {
    fprintf(stderr, "linsolve: %s\n", message);
    return 1;
}

int main(void) {
    static System s;
    double solution[N], x[N], by_gauss, by_cholesky, total = 0;
    uint32_t checksum = 0;
    for (int n = 0; n < SYSTEMS; n++) {
        random_system(&s, solution);
        if (!solve_cholesky(&s, x, &by_cholesky) || !same_vector(x, solution))
            return fail("Cholesky factorisation missed the solution");
        if (!solve_conjugate_gradients(&s, x) || !same_vector(x, solution))
            return fail("conjugate gradients missed the solution");
        for (int row = 1; row < N; row++) swap_rows(&s, row, (int)random_below((uint32_t)row + 1));
        if (!solve_gauss(&s, x, &by_gauss) || !same_vector(x, solution))
            return fail("Gaussian elimination missed the solution");
        if (!(fabs(by_gauss - by_cholesky) < 1e-8)) return fail("the determinants differ");
        total += by_gauss;
        for (int i = 0; i < N; i++) checksum = checksum * 31 + (uint32_t)lround(x[i]);
    }

    random_system(&s, solution);
    memcpy(s.a[N - 1], s.a[0], sizeof s.a[0]);
    if (solve_gauss(&s, x, &by_gauss)) return fail("a singular system was solved");

    printf("systems %d of %d unknowns\n", SYSTEMS, N);
    printf("mean log determinant %.4f\n", total / SYSTEMS);
    printf("checksum %08x\n", (unsigned)checksum);
    return 0;
}
