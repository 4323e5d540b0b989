// With -fomit-frame-pointer, an asm can use rbp as an ordinary register.
// flags: -fomit-frame-pointer
#include "corners.h"
step first, second, third;

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f)
        CHECK(note(f(n)) == stirred(n == 3 ? stirred(n) : 2 * stirred(n)) + n);
    return finish();
}
#else
#define DEFINE(name) \
    unsigned name(unsigned x) { \
        volatile unsigned original = x; \
        STIR(x); \
        if (original != 3) \
            __asm__ volatile("movl %0, %%ebp\n addl %%ebp, %0\n incl %1\n decl %1" \
                             : "+r"(x), "+m"(original) : : "rbp", "cc"); \
        return STIR(x) + original; \
    }
THREE(DEFINE)
#endif
