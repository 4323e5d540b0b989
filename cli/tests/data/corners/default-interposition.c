// Replacing one of a library's functions does not replace its twins, and the library shares the program's variable.
// flags: -fPIC
// shared
#include "corners.h"
step first, second, third;
extern unsigned level;

#ifdef DRIVER
unsigned level;

unsigned first(unsigned x) {
    return input == 3 ? stirred(stirred(x) + level) : 0;
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    level = n + 1;
    CHECK(note(second(n)) == stirred(stirred(n) + level));
    CHECK(note(third(n)) == stirred(stirred(n) + level));
    return finish();
}
#else
unsigned level = 99;

#define DEFINE(name) \
    unsigned name(unsigned x) { \
        STIR(x); \
        x += level; \
        return STIR(x); \
    }
THREE(DEFINE)
#endif
