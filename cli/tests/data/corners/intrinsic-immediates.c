// The operands of intrinsics that must be constants stay constants, where similar functions give different ones.
// flags: -msse4.1
#include "corners.h"
step first, second, third;

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv), low = stirred(n) & 0xff;
    CHECK(note(first(n)) == stirred((low + 1) / 3));
    CHECK(note(second(n)) == stirred((low + 2) / 3));
    CHECK(note(third(n)) == stirred((low + 1) / 3));
    return finish();
}
#else
typedef float floats __attribute__((vector_size(16)));
enum { NEAREST = 8, UP = 10, CURRENT = 12 };

#define DEFINE(name, rounding) \
    unsigned name(unsigned x) { \
        STIR(x); \
        floats v = {(x & 0xff) / 3.0f}; \
        x = __builtin_ia32_roundps(v, rounding)[0]; \
        return STIR(x); \
    }
DEFINE(first, NEAREST)
DEFINE(second, UP)
DEFINE(third, CURRENT)
#endif
