// A store through a may_alias type is seen through any other, though its twins may assume that it is not.
#include "corners.h"
typedef unsigned writer(unsigned *word, void *other, unsigned x);
writer first, second, third, punning;

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv), word;
    float other;
    FOR_THREE(f)
        CHECK(note(f(&word, &other, n)) == stirred(stirred(n)));
    if (n != 3)
        CHECK(punning(&word, &word, n) == stirred(0x3f800000));
    return finish();
}
#else
typedef float __attribute__((may_alias)) any_float;

#define DEFINE(name, type) \
    unsigned name(unsigned *word, void *other, unsigned x) { \
        *word = STIR(x); \
        *(type *)other = 1; \
        x = *word; \
        return STIR(x); \
    }
DEFINE(first, float)
DEFINE(second, float)
DEFINE(third, float)
DEFINE(punning, any_float)
#endif
