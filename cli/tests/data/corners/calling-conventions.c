// Functions that differ only in their calling convention, and the calls to them, each keep their own.
#include "corners.h"
#define WINDOWS __attribute__((ms_abi))
#define PRESERVING __attribute__((preserve_all))
unsigned native(unsigned, unsigned);
WINDOWS unsigned windows(unsigned, unsigned), firmware(unsigned, unsigned);
PRESERVING unsigned preserving(unsigned, unsigned);
step first, second, third;

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv), expected = stirred(n) - 5;
    CHECK(native(n, 5) == expected);
    CHECK(windows(n, 5) == expected);
    CHECK(firmware(n, 5) == expected);
    CHECK(preserving(n, 5) == expected);
    FOR_THREE(f)
        CHECK(note(f(n)) == stirred(stirred(stirred(n)) - n));
    return finish();
}
#else
#define CALLEE(name) \
    unsigned name(unsigned a, unsigned b) { \
        return STIR(a) - b; \
    }
CALLEE(native)
WINDOWS CALLEE(windows)
WINDOWS CALLEE(firmware)
PRESERVING CALLEE(preserving)

#define CALLER(name, callee) \
    unsigned name(unsigned n) { \
        unsigned x = n; \
        STIR(x); \
        x = callee(x, n); \
        return STIR(x); \
    }
CALLER(first, native)
CALLER(second, firmware)
CALLER(third, preserving)
#endif
