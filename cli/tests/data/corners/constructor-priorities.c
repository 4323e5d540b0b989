// Constructors and destructors each run once, in the order of their priorities across files.
#include "corners.h"
extern volatile unsigned state;

#ifdef DRIVER
__attribute__((constructor(250))) static void between(void) {
    state += 1;
}

__attribute__((destructor(250))) static void between_at_exit(void) {
    state = input;
}

__attribute__((destructor(101))) static void last(void) {
    CHECK_RARE(state == stirred(input));
}

int main(int argc, char **argv) {
    start(argv);
    CHECK_RARE(state == stirred(stirred(stirred(7) + 1)));
    return finish();
}
#else
volatile unsigned state = 7;

#define DEFINE(name, when) \
    __attribute__((when)) static void name(void) { \
        unsigned x = state; \
        state = STIR(x); \
    }
DEFINE(late, constructor(400))
DEFINE(early, constructor(200))
DEFINE(middle, constructor(300))
DEFINE(closing, destructor(200))
DEFINE(flushing, destructor(300))
#endif
