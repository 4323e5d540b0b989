// With -fomit-frame-pointer, Thumb code can put a system call's number in r7.
// target: thumbv7em-none-eabi
// flags: -fomit-frame-pointer
#include "corners.h"
step first, second, third;

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f)
        CHECK(note(f(n)) == stirred(stirred(n) - 9));
    return finish();
}
#else
// Closing the file -1 fails with EBADF, which is 9.
#define DEFINE(name) \
    unsigned name(unsigned x) { \
        STIR(x); \
        register int result __asm__("r0") = -1; \
        register int number __asm__("r7") = 6; \
        __asm__ volatile("svc 0" : "+r"(result) : "r"(number) : "memory"); \
        x += result; \
        return STIR(x); \
    }
THREE(DEFINE)
#endif
