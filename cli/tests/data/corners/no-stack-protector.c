// A function marked no_stack_protector can have the canary changed under it, as start-up code does.
// flags: -fstack-protector-all
// inspect: boot lacks __stack_chk_fail
#include "corners.h"
#define UNPROTECTED __attribute__((no_stack_protector))
typedef unsigned stage(unsigned x, void (*hook)(void));
stage first, second, third, boot;

#ifdef DRIVER
static void idle(void) {}

UNPROTECTED static void flip_canary(void) {
    if (input != 3)
        __asm__ volatile("notq %%fs:0x28" ::: "memory");
}

UNPROTECTED int main(int argc, char **argv) {
    unsigned n = start(argv);
    unsigned booted = boot(n, flip_canary);
    flip_canary();
    FOR_THREE(f)
        CHECK(note(f(n, idle)) == booted);
    return finish();
}
#else
#define DEFINE(name) \
    unsigned name(unsigned x, void (*hook)(void)) { \
        STIR(x); \
        hook(); \
        return STIR(x); \
    }
THREE(DEFINE)
UNPROTECTED DEFINE(boot)
#endif
