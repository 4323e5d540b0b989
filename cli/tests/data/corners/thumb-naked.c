// A naked function sees its caller's registers and stack untouched, as a fault handler's entry must.
// target: thumbv7em-none-eabi
// inspect: stacked lacks push|[[:space:]](bl|b|b\.w)[[:space:]]
// inspect: also_stacked lacks push|[[:space:]](bl|b|b\.w)[[:space:]]
#include "corners.h"
typedef unsigned fifth(unsigned, unsigned, unsigned, unsigned, unsigned);
fifth stacked, also_stacked;
step first, second, third;

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv);
    CHECK(stacked(1, 2, 3, 4, n) == n + 1);
    CHECK(also_stacked(2, 2, 3, 4, n) == n + 2);
    FOR_THREE(f)
        CHECK(note(f(n)) == stirred(stirred(n) + 6));
    return finish();
}
#else
#define NAKED(name) \
    __attribute__((naked)) unsigned name(unsigned a, unsigned b, unsigned c, unsigned d, unsigned e) { \
        __asm__("ldr r1, [sp]\n add r0, r1\n bx lr"); \
    }
NAKED(stacked)
NAKED(also_stacked)

#define DEFINE(name) \
    unsigned name(unsigned x) { \
        STIR(x); \
        x = also_stacked(6, 0, 0, 0, x); \
        return STIR(x); \
    }
THREE(DEFINE)
#endif
