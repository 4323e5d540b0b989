// A naked function is its asm and nothing more, and is reached by a real call.
// inspect: add lacks push|call|jmp
// inspect: plus lacks push|call|jmp
#include "corners.h"
step first, second, third;
unsigned add(unsigned, unsigned), plus(unsigned, unsigned);

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv);
    CHECK(add(n, 4) == n + 4);
    CHECK(plus(n, 5) == n + 5);
    FOR_THREE(f)
        CHECK(note(f(n)) == stirred(stirred(n) + 9));
    return finish();
}
#else
#define NAKED(name) \
    __attribute__((naked)) unsigned name(unsigned a, unsigned b) { \
        __asm__("leal (%rdi, %rsi), %eax\n incl %eax\n decl %eax\n ret"); \
    }
NAKED(add)
NAKED(plus)

#define DEFINE(name) \
    unsigned name(unsigned x) { \
        STIR(x); \
        x = plus(add(x, 4), 5); \
        return STIR(x); \
    }
THREE(DEFINE)
#endif
