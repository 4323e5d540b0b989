// A function that runs from RAM while the flash is busy runs none of its code from anywhere else.
// target: thumbv7em-none-eabi
#include "corners.h"
typedef unsigned operation(unsigned x, step *poll);
operation first, second, third, program_flash;

#ifdef DRIVER
extern char __start_ram[], __stop_ram[];

static unsigned poll(unsigned x) {
    char *from = __builtin_return_address(0);
    CHECK_RARE(from >= __start_ram && from < __stop_ram);
    return x + 1;
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f)
        CHECK(note(f(n, poll)) == stirred(stirred(n) + 1));
    CHECK(program_flash(n, poll) == ~stirred(stirred(n) + 1));
    return finish();
}
#else
#define DEFINE(name) \
    NOINLINE __attribute__((section("ram"))) unsigned name(unsigned x, step *poll) { \
        STIR(x); \
        x = poll(x); \
        return STIR(x); \
    }
THREE(DEFINE)

unsigned program_flash(unsigned x, step *poll) {
    return ~first(x, poll);
}
#endif
