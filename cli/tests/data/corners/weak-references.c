// A weak reference is null if nothing defines it, and is then not called.
#include "corners.h"
step first, second, third;

#ifdef DRIVER
unsigned present(unsigned x) {
    return x + 1;
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    CHECK(note(first(n)) == stirred(stirred(n) + 1));
    CHECK(note(second(n)) == stirred(stirred(n)));
    CHECK(note(third(n)) == stirred(stirred(n)));
    return finish();
}
#else
static step maybe_present __attribute__((weakref("present")));
static step maybe_absent __attribute__((weakref("absent")));
__attribute__((weak)) step missing;

#define DEFINE(name, hook) \
    unsigned name(unsigned x) { \
        STIR(x); \
        if (hook) \
            x = hook(x); \
        return STIR(x); \
    }
DEFINE(first, maybe_present)
DEFINE(second, maybe_absent)
DEFINE(third, missing)
#endif
