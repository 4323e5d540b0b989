// An exception passes through a function that has no handler, though its twins call only what cannot throw.
#include "corners.h"
unsigned safe(unsigned) noexcept;
step risky, first, second, third, open_ended, caught;

#ifdef DRIVER
unsigned safe(unsigned x) noexcept {
    return x;
}

unsigned risky(unsigned x) {
    if (input != 3)
        throw x;
    return x;
}

int main(int, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f)
        CHECK(note(f(n)) == stirred(stirred(n)));
    CHECK(caught(n) == (n == 3 ? stirred(stirred(n)) : stirred(n)));
    return finish();
}
#else
#define DEFINE(name, callee) \
    unsigned name(unsigned x) { \
        STIR(x); \
        x = callee(x); \
        return STIR(x); \
    }
DEFINE(first, safe)
DEFINE(second, safe)
DEFINE(third, safe)
DEFINE(open_ended, risky)

unsigned caught(unsigned x) {
    try {
        return open_ended(x);
    } catch (unsigned thrown) {
        return thrown;
    }
}
#endif
