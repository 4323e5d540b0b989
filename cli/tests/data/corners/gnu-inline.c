// A function that exists only inline, as in glibc's and Linux's headers, leaves no reference to link.
#include "corners.h"
step first, second, third;

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f)
        CHECK(note(f(n)) == stirred(stirred(n) + 1) + stirred(stirred(n + 2) + 1));
    return finish();
}
#else
#define ONLY_INLINE extern inline __attribute__((always_inline, gnu_inline))

ONLY_INLINE unsigned inner(unsigned x) {
    return STIR(x);
}

ONLY_INLINE unsigned outer(unsigned x) {
    return inner(inner(x) + 1);
}

#define DEFINE(name) \
    unsigned name(unsigned x) { \
        return outer(x) + outer(x + 2); \
    }
THREE(DEFINE)
#endif
