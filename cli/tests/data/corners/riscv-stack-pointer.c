// A global register variable reads the stack pointer of the function that uses it.
// target: riscv32-unknown-elf
#include "corners.h"
step first, second, third;
extern char *reported;
void compare(int unused, ...);
step work;

#ifdef DRIVER
unsigned work(unsigned x) {
    return x;
}

// On RISC-V, a function's canonical frame address is its caller's stack pointer.
void compare(int unused, ...) {
    CHECK_RARE(reported == __builtin_dwarf_cfa());
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f)
        CHECK(note(f(n)) == stirred(stirred(n)) + 1);
    return finish();
}
#else
register char *stack_pointer __asm__("sp");
char *reported;

// What the functions share ends at the last call.
#define DEFINE(name, ...) \
    unsigned name(unsigned x) { \
        volatile unsigned local = 1; \
        STIR(x); \
        x = work(x); \
        reported = stack_pointer; \
        STIR(x); \
        compare(__VA_ARGS__); \
        return x + local; \
    }
DEFINE(first, 1)
DEFINE(second, 1, 2)
DEFINE(third, 1, 2, 3)
#endif
