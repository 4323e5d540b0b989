// An array of variable length gives its stack back at the end of each turn of a loop.
#include "corners.h"
typedef unsigned looper(unsigned turns, unsigned size);
looper first, second, third;
unsigned use(char *array, unsigned size, unsigned x);

#ifdef DRIVER
unsigned use(char *array, unsigned size, unsigned x) {
    array[0] = array[size - 1] = x;
    return x + 1;
}

int main(int argc, char **argv) {
    unsigned n = start(argv), expected = 1;
    for (unsigned i = 0; i < n; i++)
        expected = stirred(stirred(stirred(expected)) + 1);
    FOR_THREE(f)
        CHECK(note(f(n, 4096)) == expected);
    return finish();
}
#else
#define DEFINE(name) \
    unsigned name(unsigned turns, unsigned size) { \
        unsigned x = 1; \
        while (turns--) { \
            STIR(x); \
            char array[size]; \
            STIR(x); \
            x = use(array, size, x); \
            STIR(x); \
        } \
        return x; \
    }
THREE(DEFINE)
#endif
