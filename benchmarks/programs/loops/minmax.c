/* Loop kernel: the smallest and largest of a vector of integers, two reductions.
 *
 * Each pass plants a new lowest and highest value at random places, and puts
 * the old elements back afterwards.
 *
 * Check: every pass finds the planted values.
 */
#include <stdint.h>
#include <stdio.h>

/* An odd length leaves a remainder for every vector width and unroll factor. */
enum { LENGTH = 2039, PASSES = 65000, SPREAD = 1000000 };

typedef struct {
    int32_t low, high;
} Range;

static uint64_t random_state = 28;

static uint32_t random_below(uint32_t bound) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(random_state >> 33) % bound;
}

__attribute__((noinline)) static Range find_range(const int32_t *restrict values, int length) {
    int32_t low = INT32_MAX, high = INT32_MIN;
    for (int i = 0; i < length; i++) {
        low = values[i] < low ? values[i] : low;
        high = values[i] > high ? values[i] : high;
    }
    return (Range){low, high};
}

int main(void) {
    static int32_t values[LENGTH];
    for (int i = 0; i < LENGTH; i++) values[i] = (int32_t)random_below(2 * SPREAD) - SPREAD;

    uint32_t checksum = 0;
    for (int pass = 0; pass < PASSES; pass++) {
        uint32_t low_at = random_below(LENGTH);
        uint32_t high_at = (low_at + 1 + random_below(LENGTH - 1)) % LENGTH;
        Range saved = {values[low_at], values[high_at]};
        values[low_at] = -SPREAD - (int32_t)random_below(SPREAD);
        values[high_at] = SPREAD + (int32_t)random_below(SPREAD);
        Range found = find_range(values, LENGTH);
        if (found.low != values[low_at] || found.high != values[high_at]) {
            fprintf(stderr, "minmax: pass %d is wrong\n", pass);
            return 1;
        }
        values[low_at] = saved.low;
        values[high_at] = saved.high;
        checksum = checksum * 31 + (uint32_t)(found.high - found.low);
    }
    printf("length %d, passes %d\n", LENGTH, PASSES);
    printf("checksum %08x\n", (unsigned)checksum);
    return 0;
}
