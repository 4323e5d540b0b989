/* Loop kernel: C += A * B over small double-precision matrices, a nest of three.
 *
 * One element of A changes before each pass. All values are small integers, so
 * the arithmetic is exact with or without fused multiply-add.
 *
 * Check: C equals the sum of all the As times B, worked out once in integers.
 */
#include <stdint.h>
#include <stdio.h>

/* An odd size leaves a remainder for every vector width and unroll factor. */
enum { N = 51, PASSES = 1500 };

static uint64_t random_state = 24;

static uint32_t random_below(uint32_t bound) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(random_state >> 33) % bound;
}

__attribute__((noinline)) static void multiply_add(double *restrict c, const double *restrict a,
                                                   const double *restrict b, int n) {
    for (int i = 0; i < n; i++) {
        for (int k = 0; k < n; k++) {
            double *sums = c + i * n;
            const double *row = b + k * n, factor = a[i * n + k];
            for (int j = 0; j < n; j++) sums[j] += factor * row[j];
        }
    }
}

static int random_element(void) { return (int)random_below(15) - 7; }

int main(void) {
    static double a[N * N], b[N * N], c[N * N];
    static int sum_of_a[N * N];
    for (int i = 0; i < N * N; i++) {
        a[i] = (double)random_element();
        b[i] = (double)random_element();
        sum_of_a[i] = (int)a[i] * PASSES;
    }

    for (int pass = 0; pass < PASSES; pass++) {
        uint32_t at = random_below(N * N);
        int element = random_element();
        sum_of_a[at] += (element - (int)a[at]) * (PASSES - pass);
        a[at] = (double)element;
        multiply_add(c, a, b, N);
    }

    uint32_t checksum = 0;
    for (int i = 0; i < N * N; i++) {
        int expected = 0;
        for (int k = 0; k < N; k++) expected += sum_of_a[i / N * N + k] * (int)b[k * N + i % N];
        if (c[i] != (double)expected) {
            fprintf(stderr, "matmul: element %d is wrong\n", i);
            return 1;
        }
        checksum = checksum * 31 + (uint32_t)(int)c[i];
    }
    printf("size %d, passes %d\n", N, PASSES);
    printf("checksum %08x\n", (unsigned)checksum);
    return 0;
}
