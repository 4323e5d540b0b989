// The operands of intrinsics that must be constants stay constants, where similar functions give different ones.
// flags: -msse4.1
#include "corners.h"
step first, second, third;

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv), low = stirred(n) & 0xff;
    CHECK(note(first(n)) == stirred(low / 4));
    CHECK(note(second(n)) == stirred((low + 3) / 4));
    CHECK(note(third(n)) == stirred(low / 4));
    return finish();
}
#else
typedef float floats __attribute__((vector_size(16)));
enum { DOWN = 9, UP = 10, TO_ZERO = 11 };
char table[256];

#define DEFINE(name, rounding, locality) \
    unsigned name(unsigned x) { \
        STIR(x); \
        __builtin_prefetch(table + (x & 0xff), 0, locality); \
        floats v = {(x & 0xff) / 4.0f}; \
        x = __builtin_ia32_roundps(v, rounding)[0]; \
        return STIR(x); \
    }
DEFINE(first, DOWN, 0)
DEFINE(second, UP, 1)
DEFINE(third, TO_ZERO, 3)
#endif
