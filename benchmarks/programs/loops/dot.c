/* Loop kernel: the dot product of two vectors of 32-bit integers, a reduction.
 *
 * One element changes before each pass, so no pass repeats another.
 *
 * Check: every result equals a running total that is updated with each change.
 */
#include <stdint.h>
#include <stdio.h>

/* An odd length leaves a remainder for every vector width and unroll factor. */
enum { LENGTH = 2039, PASSES = 80000 };

static uint64_t random_state = 22;

static uint32_t random_below(uint32_t bound) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(random_state >> 33) % bound;
}

__attribute__((noinline)) static int32_t dot(const int32_t *restrict a, const int32_t *restrict b,
                                             int length) {
    int32_t sum = 0;
    for (int i = 0; i < length; i++) sum += a[i] * b[i];
    return sum;
}

/* Small enough that no partial sum can overflow. */
static int32_t random_element(void) { return (int32_t)random_below(2001) - 1000; }

int main(void) {
    static int32_t a[LENGTH], b[LENGTH];
    int32_t expected = 0;
    for (int i = 0; i < LENGTH; i++) {
        a[i] = random_element();
        b[i] = random_element();
        expected += a[i] * b[i];
    }

    uint32_t checksum = 0;
    for (int pass = 0; pass < PASSES; pass++) {
        uint32_t at = random_below(LENGTH);
        expected -= a[at] * b[at];
        a[at] = random_element();
        expected += a[at] * b[at];
        int32_t result = dot(a, b, LENGTH);
        if (result != expected) {
            fprintf(stderr, "dot: pass %d is wrong\n", pass);
            return 1;
        }
        checksum = checksum * 31 + (uint32_t)result;
    }
    printf("length %d, passes %d\n", LENGTH, PASSES);
    printf("checksum %08x\n", (unsigned)checksum);
    return 0;
}
