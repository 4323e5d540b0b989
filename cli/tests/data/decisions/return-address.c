// A function that the stock inliner leaves alone finds its return address in its own caller, and not further up.
#include "../corners/corners.h"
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
        CHECK_RARE(caller < __start_callers || caller >= __stop_callers);
    }
    return finish();
}
#else
char *caller;

static unsigned record(unsigned x) {
    STIR(x);
    caller = __builtin_return_address(0);
    return STIR(x);
}

#define DEFINE(name) \
    unsigned name(unsigned x) { return record(x) + 1; }
THREE(DEFINE)
#endif
