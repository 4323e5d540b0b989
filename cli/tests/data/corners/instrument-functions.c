// When functions are instrumented, each reports its own entry and no other, unless it opts out.
// flags: -finstrument-functions-after-inlining
#include "corners.h"
step first, second, third, quiet;

#ifdef DRIVER
static step *volatile watched;
static volatile unsigned entries, strangers;

__attribute__((no_instrument_function)) void __cyg_profile_func_enter(void *function, void *site) {
    entries += function == watched;
    strangers += function != watched;
}

__attribute__((no_instrument_function)) void __cyg_profile_func_exit(void *function, void *site) {}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f) {
        watched = f;
        entries = strangers = 0;
        unsigned loud = f(n), silent = quiet(n);
        CHECK_RARE(entries == 1 && strangers == 0);
        CHECK(note(loud) == silent);
    }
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
