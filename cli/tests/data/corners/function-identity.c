// Different functions have different addresses, even if they are static and have the same body.
#include "corners.h"
step *handler(unsigned which);
int kind_of(step *f);

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv);
    for (int i = 0; i < 3; i++) {
        CHECK(note(handler(i)(n)) == stirred(n));
        CHECK_RARE(kind_of(handler(i)) == i);
    }
    return finish();
}
#else
#define DEFINE(name) \
    static unsigned name(unsigned x) { \
        return STIR(x); \
    }
THREE(DEFINE)

step *handler(unsigned which) {
    return which == 0 ? first : which == 1 ? second : third;
}

int kind_of(step *f) {
    return f == first ? 0 : f == second ? 1 : 2;
}
#endif
