// An interpreter jumps only to its own labels, whose addresses are the same on every call.
#include "corners.h"
typedef unsigned machine(const char *code, unsigned x);
machine first, second, third;
unsigned run_twice(const char *code, unsigned x);

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv);
    const char *code = n == 3 ? "\2" : "\0\1\0\2";
    unsigned expected = n == 3 ? 3 : stirred(stirred(n) + 1);
    FOR_THREE(f)
        CHECK(note(f(code, n)) == expected);
    CHECK(run_twice(code, n) == third(code, expected));
    return finish();
}
#else
#define DEFINE(name) \
    unsigned name(const char *code, unsigned x) { \
        static void *const labels[] = {&&mix, &&bump, &&stop}; \
        goto *labels[(int)*code++]; \
    mix: \
        STIR(x); \
        goto *labels[(int)*code++]; \
    bump: \
        x++; \
        goto *labels[(int)*code++]; \
    stop: \
        return x; \
    }
THREE(DEFINE)

unsigned run_twice(const char *code, unsigned x) {
    return second(code, second(code, x));
}
#endif
