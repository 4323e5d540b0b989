// A callback that registers itself again passes its own address, and not that of a twin.
#include "corners.h"
step first, second, third;
void schedule(step *callback);

#ifdef DRIVER
static step *pending;

void schedule(step *callback) {
    pending = callback;
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f) {
        note(f(n));
        CHECK_RARE(pending == f);
    }
    return finish();
}
#else
#define DEFINE(name) \
    unsigned name(unsigned x) { \
        STIR(x); \
        schedule(name); \
        return STIR(x); \
    }
THREE(DEFINE)
#endif
