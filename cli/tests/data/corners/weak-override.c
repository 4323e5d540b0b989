// A strong definition elsewhere replaces a weak one, and only that one, also for callers in the same file.
#include "corners.h"
step first, second, third;
unsigned run_hooks(unsigned);

#ifdef DRIVER
unsigned second(unsigned x) {
    return input == 3 ? stirred(x) : x + 1;
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    CHECK(note(run_hooks(n)) == stirred(second(stirred(n))));
    CHECK(third(n) == stirred(n));
    return finish();
}
#else
#define DEFINE(name) \
    __attribute__((weak)) unsigned name(unsigned x) { \
        return STIR(x); \
    }
THREE(DEFINE)

unsigned run_hooks(unsigned x) {
    return third(second(first(x)));
}
#endif
