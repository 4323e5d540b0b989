/* Loop kernel: counting bytes into bins, with stores to data-dependent addresses.
 *
 * One byte changes before each pass, and the counts build up over all passes.
 *
 * Check: each bin equals the number of passes its bytes were present for.
 */
#include <stdint.h>
#include <stdio.h>

/* An odd length leaves a remainder for every vector width and unroll factor. */
enum { LENGTH = 4093, BINS = 256, PASSES = 32000 };

static uint64_t random_state = 25;

static uint32_t random_below(uint32_t bound) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(random_state >> 33) % bound;
}

__attribute__((noinline)) static void count_bytes(uint32_t *restrict bins,
                                                  const uint8_t *restrict bytes, int length) {
    for (int i = 0; i < length; i++) bins[bytes[i]]++;
}

int main(void) {
    static uint8_t bytes[LENGTH];
    static uint32_t bins[BINS], expected[BINS];
    for (int i = 0; i < LENGTH; i++) {
        bytes[i] = (uint8_t)random_below(BINS);
        expected[bytes[i]] += PASSES;
    }

    for (uint32_t remaining = PASSES; remaining > 0; remaining--) {
        uint32_t at = random_below(LENGTH);
        expected[bytes[at]] -= remaining;
        bytes[at] = (uint8_t)random_below(BINS);
        expected[bytes[at]] += remaining;
        count_bytes(bins, bytes, LENGTH);
    }

    uint32_t checksum = 0;
    for (int bin = 0; bin < BINS; bin++) {
        if (bins[bin] != expected[bin]) {
            fprintf(stderr, "histogram: bin %d is wrong\n", bin);
            return 1;
        }
        checksum = checksum * 31 + bins[bin];
    }
    printf("length %d, passes %d\n", LENGTH, PASSES);
    printf("checksum %08x\n", (unsigned)checksum);
    return 0;
}
