// Every call in a function with the flatten attribute is inlined.
// inspect: flat lacks R_X86_64_PLT32[[:space:]]+mix|<mix>
#include "corners.h"
step flat, first, second, third;

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f)
        CHECK(note(f(n)) == flat(n));
    return finish();
}
#else
unsigned mix(unsigned x) {
    STIR(x);
    return STIR(x);
}

#define DEFINE(name) \
    unsigned name(unsigned x) { \
        return mix(mix(x) + 1) ^ x; \
    }
THREE(DEFINE)
__attribute__((flatten)) DEFINE(flat)
#endif
