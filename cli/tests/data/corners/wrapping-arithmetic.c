// Unsigned arithmetic wraps, though its twins do the same in signed arithmetic, which may be assumed not to.
#include "corners.h"
typedef unsigned adder(int a, unsigned x);
adder first, second, third, wrapping;

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f)
        CHECK(note(f(n, n)) == stirred(stirred(n) + 1));
    CHECK(wrapping(n == 3 ? 3 : __INT_MAX__, n) == stirred(stirred(n) + (n == 3)));
    return finish();
}
#else
#define DEFINE(name, type) \
    unsigned name(int a, unsigned x) { \
        STIR(x); \
        x += (int)((type)a + 100) > a; \
        return STIR(x); \
    }
DEFINE(first, int)
DEFINE(second, int)
DEFINE(third, int)
DEFINE(wrapping, unsigned)
#endif
