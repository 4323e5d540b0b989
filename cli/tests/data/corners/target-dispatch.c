// A function that needs newer instructions stays out of the portable function that chooses it at run time.
// inspect: extract lacks pext|ymm
#include "corners.h"
step extract;

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv), x = stirred(n);
    CHECK(note(extract(n)) == stirred((x & 0xff) | (x >> 8 & 0xff00)));
    return finish();
}
#else
__attribute__((target("avx2,bmi2"))) static unsigned fast(unsigned x) {
    STIR(x);
    x = __builtin_ia32_pext_si(x, 0x00ff00ff);
    return STIR(x);
}

static unsigned portable(unsigned x) {
    STIR(x);
    x = (x & 0xff) | (x >> 8 & 0xff00);
    return STIR(x);
}

unsigned extract(unsigned x) {
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))
        return fast(x);
    return portable(x);
}
#endif
