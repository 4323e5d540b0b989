// Under `#pragma clang optimize off`, the wiping of a key that is about to die is not removed.
// inspect: login has memset
#include "corners.h"
unsigned login(unsigned), first(unsigned), second(unsigned), third(unsigned);
unsigned derive(unsigned char *key, unsigned seed);

#ifdef DRIVER
unsigned derive(unsigned char *key, unsigned seed) {
    return key[seed & 511] = seed;
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f)
        CHECK(note(f(n)) == login(n));
    return finish();
}
#else
#define DEFINE(name) \
    unsigned name(unsigned x) { \
        unsigned char key[512]; \
        STIR(x); \
        x += derive(key, x); \
        __builtin_memset(key, 0, sizeof key); \
        return STIR(x); \
    }
THREE(DEFINE)
#pragma clang optimize off
DEFINE(login)
#endif
