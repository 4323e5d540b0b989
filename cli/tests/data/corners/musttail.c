// A chain of musttail calls runs in constant stack, however long it is.
#include "corners.h"
typedef unsigned state(unsigned left, unsigned x);
state first, second, third, relay;
extern state *volatile next[3];

#ifdef DRIVER
state *volatile next[3] = {second, relay, first};
static char *depth;

unsigned relay(unsigned left, unsigned x) {
    char *here = __builtin_frame_address(0);
    CHECK(!depth || depth == here);
    depth = here;
    __attribute__((musttail)) return third(left, x);
}

int main(int argc, char **argv) {
    unsigned n = start(argv), expected = n;
    for (unsigned i = 0; i < n; i++)
        expected = stirred(expected);
    CHECK(note(first(n, n)) == expected);
    return finish();
}
#else
static unsigned turn;

#define DEFINE(name) \
    unsigned name(unsigned left, unsigned x) { \
        if (left == 0) \
            return x; \
        STIR(x); \
        __attribute__((musttail)) return next[turn++ % 3](left - 1, x); \
    }
THREE(DEFINE)
#endif
