// With -fno-omit-frame-pointer, the chain of frames leads from a callee through a noinline function back to main.
// flags: -fno-omit-frame-pointer
#include "corners.h"
step first, second, third, sample;

#ifdef DRIVER
static void **main_frame;

unsigned sample(unsigned x) {
    int depth = 0;
    for (void **frame = __builtin_frame_address(0); frame != main_frame && depth < 20; frame = *frame)
        depth++;
    CHECK_RARE(depth >= 3 && depth < 20);
    return x;
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    main_frame = __builtin_frame_address(0);
    FOR_THREE(f)
        CHECK(note(f(n)) == stirred(stirred(n) + 1));
    return finish();
}
#else
NOINLINE static unsigned inner(unsigned x) {
    return sample(x) + 1;
}

#define DEFINE(name) \
    unsigned name(unsigned x) { \
        STIR(x); \
        x = inner(x); \
        return STIR(x); \
    }
THREE(DEFINE)
#endif
