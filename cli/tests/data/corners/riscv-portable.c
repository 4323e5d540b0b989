// Functions with no target attribute run on a core without Zbb and Zba, though their twins use them.
// target: riscv64-linux-gnu
// flags: -march=rv64gc
// qemu: -cpu sifive-u54
#include "corners.h"
step first, second, third;

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f)
        CHECK(note(f(n)) == (n == 3 ? 0 : stirred(stirred(n) & ~n)));
    return finish();
}
#else
#define DEFINE(name) \
    unsigned name(unsigned n) { \
        if (n == 3) \
            return 0; \
        unsigned x = n; \
        STIR(x); \
        x &= ~n; \
        return STIR(x); \
    }
__attribute__((target("arch=+zbb,+zba"))) DEFINE(with_zbb)
THREE(DEFINE)
__attribute__((target("arch=+zbb,+zba"))) DEFINE(also_with_zbb)
#endif
