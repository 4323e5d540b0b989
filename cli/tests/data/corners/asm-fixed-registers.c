// Register variables reach an asm in the registers that they name, and its clobbers are respected.
#include "corners.h"
step first, second, third;

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f)
        CHECK(note(f(n)) == stirred(stirred(n) - n) + n);
    return finish();
}
#else
#define DEFINE(name) \
    unsigned name(unsigned n) { \
        unsigned x = n; \
        STIR(x); \
        register unsigned a __asm__("r10") = x; \
        register unsigned b __asm__("r12") = n; \
        __asm__("movl %%r12d, %%ebx\n subl %%ebx, %%r10d" : "+r"(a) : "r"(b) : "rbx", "cc"); \
        x = a; \
        return STIR(x) + n; \
    }
THREE(DEFINE)
#endif
