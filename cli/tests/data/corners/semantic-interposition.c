// With -fsemantic-interposition, the program's function replaces the library's, and not that function's twins.
// flags: -fPIC -fsemantic-interposition
// shared
#include "corners.h"
step first, second, third, entry;

#ifdef DRIVER
unsigned first(unsigned x) {
    return input == 3 ? stirred(x) : x + 1;
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    CHECK(second(n) == stirred(n));
    CHECK(note(entry(n)) == stirred(stirred(first(n))));
    return finish();
}
#else
#define DEFINE(name) \
    unsigned name(unsigned x) { \
        return STIR(x); \
    }
THREE(DEFINE)

unsigned entry(unsigned x) {
    return third(second(first(x)));
}
#endif
