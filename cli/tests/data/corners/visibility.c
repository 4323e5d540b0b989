// A library's hidden function is not exported, and its protected one is exported but cannot be replaced.
// flags: -fPIC
// shared
#include "corners.h"
step entry, guarded, open_to_all;

#ifdef DRIVER
__attribute__((weak)) step internal, also_guarded;

unsigned guarded(unsigned x) {
    return input == 3 ? stirred(x) : 0;
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    CHECK_RARE(!internal);
    CHECK(also_guarded && also_guarded(n) == open_to_all(n));
    CHECK(note(entry(n)) == stirred(stirred(n)));
    return finish();
}
#else
#define DEFINE(name, how) \
    __attribute__((visibility(how))) unsigned name(unsigned x) { \
        return STIR(x); \
    }
DEFINE(internal, "hidden")
DEFINE(guarded, "protected")
DEFINE(also_guarded, "protected")
DEFINE(open_to_all, "default")

unsigned entry(unsigned x) {
    return guarded(internal(x));
}
#endif
