// With branch protection, a function reached by a pointer has a landing pad, and a return address has no signature.
// target: aarch64-linux-gnu
// flags: -mbranch-protection=standard
// link: -Wl,-z,force-bti
// qemu: -cpu max,pauth-impdef=on
#include "corners.h"
step *handler(unsigned which);
extern char *caller;

#ifdef DRIVER
extern char __start_callers[], __stop_callers[];

NOINLINE __attribute__((section("callers"))) static void call(step *f, unsigned n) {
    note(f(n));
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    for (int i = 0; i < 3; i++) {
        call(handler(i), n);
        CHECK_RARE(caller >= __start_callers && caller < __stop_callers);
    }
    return finish();
}
#else
char *caller;

#define DEFINE(name) \
    static unsigned name(unsigned x) { \
        STIR(x); \
        caller = __builtin_return_address(0); \
        return STIR(x); \
    }
THREE(DEFINE)

step *handler(unsigned which) {
    return which == 0 ? first : which == 1 ? second : third;
}
#endif
