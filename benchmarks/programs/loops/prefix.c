/* Loop kernel: running sums. Each depends on the one before, so the loop can be
 * unrolled but not vectorised.
 *
 * One element changes before each pass, so no pass repeats another.
 *
 * Checks: after every pass the last sum equals a total that is updated with
 * each change, and at the end neighbouring sums differ by their element.
 */
#include <stdint.h>
#include <stdio.h>

/* An odd length leaves a remainder for every unroll factor. */
enum { LENGTH = 2039, PASSES = 80000 };

static uint64_t random_state = 26;

static uint32_t random_below(uint32_t bound) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(random_state >> 33) % bound;
}

__attribute__((noinline)) static void running_sums(uint32_t *restrict sums,
                                                   const uint32_t *restrict values, int length) {
    uint32_t sum = 0;
    for (int i = 0; i < length; i++) {
        sum += values[i];
        sums[i] = sum;
    }
}

static int fail(const char *message) {
    fprintf(stderr, "prefix: %s\n", message);
    return 1;
}

int main(void) {
    static uint32_t values[LENGTH], sums[LENGTH];
    uint32_t total = 0, checksum = 0;
    for (int i = 0; i < LENGTH; i++) {
        values[i] = random_below(1000000);
        total += values[i];
    }

    for (int pass = 0; pass < PASSES; pass++) {
        uint32_t at = random_below(LENGTH);
        total -= values[at];
        values[at] = random_below(1000000);
        total += values[at];
        running_sums(sums, values, LENGTH);
        if (sums[LENGTH - 1] != total) return fail("the last sum is not the total");
        checksum = checksum * 31 + sums[at];
    }

    for (int i = 0; i < LENGTH; i++)
        if (sums[i] - (i ? sums[i - 1] : 0) != values[i]) return fail("a sum is wrong");
    printf("length %d, passes %d\n", LENGTH, PASSES);
    printf("checksum %08x\n", (unsigned)checksum);
    return 0;
}
