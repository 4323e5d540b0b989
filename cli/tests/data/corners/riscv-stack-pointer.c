// A global register variable reads the stack pointer of the function that uses it, just below that function's frame.
// target: riscv32-unknown-elf
#include "corners.h"
step first, second, third;
extern char *reported;
void compare(void);

#ifdef DRIVER
// On RISC-V, a function's frame address is its caller's stack pointer.
void compare(void) {
    CHECK_RARE(reported == __builtin_frame_address(0));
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

#define DEFINE(name) \
    unsigned name(unsigned x) { \
        volatile unsigned local = 1; \
        STIR(x); \
        reported = stack_pointer; \
        STIR(x); \
        __asm__ volatile("" ::: "memory"); \
        compare(); \
        return x + local; \
    }
THREE(DEFINE)
#endif
