// Functions with no target attribute run on a Cortex-A53, though their twins use the atomics of Armv8.1.
// target: aarch64-linux-gnu
// flags: -mno-outline-atomics
// qemu: -cpu cortex-a53
#include "corners.h"
typedef unsigned counter(unsigned *word, unsigned x);
counter first, second, third;

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f) {
        unsigned word = 5;
        CHECK(note(f(&word, n)) == (n == 3 ? 0 : stirred(5)));
        CHECK_RARE(word == 5 + stirred(n));
    }
    return finish();
}
#else
#define DEFINE(name) \
    unsigned name(unsigned *word, unsigned x) { \
        if (x == 3) \
            return 0; \
        STIR(x); \
        x = __atomic_fetch_add(word, x, __ATOMIC_SEQ_CST); \
        return STIR(x); \
    }
__attribute__((target("lse"))) DEFINE(with_lse)
THREE(DEFINE)
__attribute__((target("lse"))) DEFINE(also_with_lse)
#endif
