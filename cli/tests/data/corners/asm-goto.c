// An asm goto reaches its own label, with its output valid on both paths.
#include "corners.h"
step first, second, third;

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f)
        CHECK(note(f(n)) == (n == 3 ? stirred(0) : ~stirred(stirred(n - 3))));
    return finish();
}
#else
#define DEFINE(name) \
    unsigned name(unsigned x) { \
        __asm__ goto("subl $3, %0\n jnz %l[slow]" : "+r"(x) : : "cc" : slow); \
        return STIR(x); \
    slow: \
        STIR(x); \
        STIR(x); \
        return ~x; \
    }
THREE(DEFINE)
#endif
