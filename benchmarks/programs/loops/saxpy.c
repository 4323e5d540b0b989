/* Loop kernel: y += a * x over single-precision vectors.
 *
 * All values are small multiples of a quarter, so the arithmetic is exact with
 * or without fused multiply-add.
 *
 * Check: y has gained x times the sum of all the factors.
 */
#include <stdint.h>
#include <stdio.h>

/* An odd length leaves a remainder for every vector width and unroll factor. */
enum { LENGTH = 2039, PASSES = 120000 };

static uint64_t random_state = 21;

static uint32_t random_below(uint32_t bound) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(random_state >> 33) % bound;
}

__attribute__((noinline)) static void saxpy(float *restrict y, const float *restrict x, float a,
                                            int length) {
    for (int i = 0; i < length; i++) y[i] += a * x[i];
}

int main(void) {
    static float x[LENGTH], y[LENGTH];
    static int start[LENGTH];
    for (int i = 0; i < LENGTH; i++) {
        start[i] = (int)random_below(1000);
        x[i] = (float)(1 + random_below(16));
        y[i] = (float)start[i];
    }

    int quarters = 0;
    for (int pass = 0; pass < PASSES; pass++) {
        int factor = (int)random_below(8) - 3;
        saxpy(y, x, (float)factor / 4, LENGTH);
        quarters += factor;
    }

    uint32_t checksum = 0;
    for (int i = 0; i < LENGTH; i++) {
        if (y[i] * 4 != (float)(start[i] * 4 + quarters * (int)x[i])) {
            fprintf(stderr, "saxpy: element %d is wrong\n", i);
            return 1;
        }
        checksum = checksum * 31 + (uint32_t)(int)(y[i] * 4);
    }
    printf("length %d, passes %d\n", LENGTH, PASSES);
    printf("checksum %08x\n", (unsigned)checksum);
    return 0;
}
