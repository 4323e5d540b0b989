// A function's return address lies in the function that called it.
#include "corners.h"
step first, second, third;
extern char *caller;

#ifdef DRIVER
extern char __start_callers[], __stop_callers[];

NOINLINE __attribute__((section("callers"))) static void call(step *f, unsigned n) {
    note(f(n));
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f) {
        call(f, n);
        CHECK_RARE(caller >= __start_callers && caller < __stop_callers);
    }
    return finish();
}
#else
char *caller;

#define DEFINE(name) \
    unsigned name(unsigned x) { \
        STIR(x); \
        caller = __builtin_return_address(0); \
        return STIR(x); \
    }
THREE(DEFINE)
#endif
