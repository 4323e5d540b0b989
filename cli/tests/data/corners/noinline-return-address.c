// A noinline function sees a different return address from each place that calls it.
#include "corners.h"
step first, second, third;
extern void *volatile sites[2];

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f) {
        note(f(n));
        CHECK_RARE(sites[0] != sites[1]);
    }
    return finish();
}
#else
void *volatile sites[2];

NOINLINE static void record(int slot) {
    sites[slot] = __builtin_return_address(0);
}

#define DEFINE(name) \
    unsigned name(unsigned x) { \
        record(0); \
        STIR(x); \
        record(1); \
        return STIR(x); \
    }
THREE(DEFINE)
#endif
