// Functions and local variables have the alignment that they ask for, though their twins ask for less.
#include "corners.h"
extern step *const table[3];
void visit(unsigned *local, unsigned alignment);

#ifdef DRIVER
void visit(unsigned *local, unsigned alignment) {
    CHECK_RARE((uintptr_t)local % alignment == 0);
    *local += 1;
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    for (int i = 0; i < 3; i++) {
        CHECK_RARE((uintptr_t)table[i] % (16 << 4 * i) == 0);
        CHECK(note(table[i](n)) == stirred(stirred(n) + 1));
    }
    return finish();
}
#else
#define DEFINE(name, alignment) \
    __attribute__((aligned(alignment))) static unsigned name(unsigned x) { \
        _Alignas(512) unsigned local = STIR(x); \
        visit(&local, 512); \
        x = local; \
        return STIR(x); \
    }
DEFINE(first, 16)
DEFINE(second, 256)
DEFINE(third, 4096)
step *const table[3] = {first, second, third};
#endif
