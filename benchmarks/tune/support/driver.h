/* What the drivers share: checks, made-up data, and main.
 *
 * A driver defines `exercise`, which uses its library, checks what it gets back, and adds it to a digest. The
 * program's one optional argument is how many times to do so. With none, the output must equal expected.out.
 */
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include "print.h"

#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__))
#define COUNT(array) (sizeof(array) / sizeof *(array))

static void exercise(void);

static uint32_t digest, random_state;

__attribute__((noreturn)) static void fail(int line) {
    tiny_printf("FAIL at line %d\n", line);
    _exit(1);
}

/* FNV-1a. */
static inline void absorb(const void *data, size_t size) {
    for (size_t i = 0; i < size; i++) digest = (digest ^ ((const uint8_t *)data)[i]) * 16777619u;
}

static inline void absorb_number(uint32_t number) {
    absorb(&number, sizeof number);
}

static inline void report(const char *what) {
    tiny_printf("%s %08x\n", what, (unsigned)digest);
}

static inline uint32_t next_random(void) {
    random_state = random_state * 1664525u + 1013904223u;
    return random_state >> 8;
}

static inline void fill_with_noise(uint8_t *data, size_t size) {
    while (size--) *data++ = (uint8_t)(next_random() >> 8);
}

/* Letters, runs and repeats, so that a compressor needs each kind of token. */
static inline void fill_with_text(uint8_t *data, size_t size) {
    for (size_t at = 0; at < size;) {
        size_t distance = 1 + next_random() % (next_random() % 8 ? 2000 : 2);
        if (distance > at || next_random() % 4) {
            data[at++] = (uint8_t)('a' + next_random() % 26 * (next_random() % 26) / 25);
            continue;
        }
        for (size_t length = 3 + next_random() % 30; length && at < size; length--, at++)
            data[at] = data[at - distance];
    }
}

int main(int argc, char **argv) {
    unsigned repeats = argc > 1 ? 0 : 1;
    for (const char *digit = argc > 1 ? argv[1] : ""; *digit; digit++) repeats = 10 * repeats + *digit - '0';
    while (repeats--) {
        digest = 2166136261u;
        random_state = 1;
        exercise();
    }
    tiny_printf("ok\n");
    return 0;
}
