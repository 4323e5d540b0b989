// The clones that target_clones makes stay apart, so the one that is chosen runs on this CPU.
#include "corners.h"
step checksum_of;

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv), expected = 0;
    for (unsigned i = 0; i < 4 && n != 3; i++)
        expected += stirred(stirred(n + i));
    CHECK(note(checksum_of(n)) == expected);
    return finish();
}
#else
typedef unsigned lanes __attribute__((vector_size(16)));

__attribute__((target_clones("xop", "avx512f", "sse4.2", "default"))) unsigned kernel(unsigned x) {
    lanes v = {x, x + 1, x + 2, x + 3};
    STIR(v);
    v = v << 7 | v >> 25;
    __asm__("" : "+x"(v));
    v = v >> 7 | v << 25;
    STIR(v);
    return v[0] + v[1] + v[2] + v[3];
}

unsigned checksum_of(unsigned x) {
    return x == 3 ? 0 : kernel(x);
}
#endif
