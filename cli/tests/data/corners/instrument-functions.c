// With -finstrument-functions, each function reports its own entry and exit, unless it opts out.
// flags: -finstrument-functions-after-inlining
#include "corners.h"
step first, second, third, quiet;

#ifdef DRIVER
static step *volatile watched;
static volatile unsigned entries;

__attribute__((no_instrument_function)) void __cyg_profile_func_enter(void *function, void *site) {
    entries += function == watched;
}

__attribute__((no_instrument_function)) void __cyg_profile_func_exit(void *function, void *site) {}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f) {
        watched = f;
        entries = 0;
        CHECK(note(f(n)) == quiet(n));
        CHECK_RARE(entries == 1);
    }
    watched = quiet;
    quiet(n);
    CHECK_RARE(entries == 1);
    return finish();
}
#else
#define DEFINE(name) \
    unsigned name(unsigned x) { \
        STIR(x); \
        return STIR(x); \
    }
THREE(DEFINE)
__attribute__((no_instrument_function)) DEFINE(quiet)
#endif
