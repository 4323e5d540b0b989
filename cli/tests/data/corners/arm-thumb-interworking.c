// Arm and Thumb functions call each other, and each keeps its instruction set, on which its asm depends.
// target: armv7a-linux-gnueabihf
// flags: -mthumb
#include "corners.h"
step first, second, third, in_arm, also_in_arm, from_thumb;

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f) {
        CHECK((uintptr_t)f & 1);
        CHECK(note(f(n)) == stirred(stirred(n) + 4));
    }
    CHECK(in_arm(n) == stirred(stirred(n) + 8));
    CHECK(also_in_arm(n) == in_arm(n));
    CHECK_RARE(from_thumb(n) == in_arm(n) + 1);
    return finish();
}
#else
// The program counter reads 4 bytes ahead in Thumb code, and 8 in Arm code.
#define DEFINE(name) \
    unsigned name(unsigned x) { \
        unsigned ahead, here; \
        STIR(x); \
        __asm__ volatile(".p2align 2\n 1: mov %0, pc\n adr %1, 1b" : "=r"(ahead), "=r"(here)); \
        x += ahead - here; \
        return STIR(x); \
    }
THREE(DEFINE)
__attribute__((target("arm"))) DEFINE(in_arm)
__attribute__((target("arm"))) DEFINE(also_in_arm)

unsigned from_thumb(unsigned x) {
    return in_arm(x) + 1;
}
#endif
