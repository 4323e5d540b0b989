// With -fomit-frame-pointer, an asm can have all fifteen registers, though it does not name the frame pointer.
// flags: -fomit-frame-pointer
#include "corners.h"
step first, second, third;

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f)
        CHECK(note(f(n)) == stirred(stirred(n) + n));
    return finish();
}
#else
#define DEFINE(name) \
    unsigned name(unsigned n) { \
        unsigned x = n; \
        STIR(x); \
        __asm__("addl %1, %0" \
                : "+&r"(x) \
                : "r"(n) \
                : "rax", "rbx", "rcx", "rdx", "rsi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "cc"); \
        return STIR(x); \
    }
THREE(DEFINE)
#endif
