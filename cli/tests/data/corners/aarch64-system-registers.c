// Each function reads the system register that it names, where similar functions name others.
// target: aarch64-linux-gnu
#include "corners.h"
step first, second, third;

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv), thread = n == 3 ? 0 : 77, rounding = n == 3 ? 0 : 1 << 22;
    __builtin_arm_wsr64("tpidr_el0", thread);
    __builtin_arm_wsr64("fpcr", rounding);
    __builtin_arm_wsr64("fpsr", 0);
    CHECK(note(first(n)) == stirred(stirred(n) + thread));
    CHECK(note(second(n)) == stirred(stirred(n) + rounding));
    CHECK(note(third(n)) == stirred(stirred(n)));
    return finish();
}
#else
#define DEFINE(name, which) \
    unsigned name(unsigned x) { \
        STIR(x); \
        x += __builtin_arm_rsr64(which); \
        return STIR(x); \
    }
DEFINE(first, "tpidr_el0")
DEFINE(second, "fpcr")
DEFINE(third, "fpsr")
#endif
