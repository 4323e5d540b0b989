// A function's frame address is the same wherever it asks, and its own return address lies just above it.
#include "corners.h"
step first, second, third;
void inspect(void **frame);

#ifdef DRIVER
extern char __start_callers[], __stop_callers[];

void inspect(void **frame) {
    char *return_address = frame[1];
    CHECK_RARE(return_address >= __start_callers && return_address < __stop_callers);
}

NOINLINE __attribute__((section("callers"))) static void call(step *f, unsigned n) {
    note(f(n));
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f)
        call(f, n);
    return finish();
}
#else
#define DEFINE(name) \
    unsigned name(unsigned x) { \
        STIR(x); \
        inspect(__builtin_frame_address(0)); \
        return STIR(x); \
    }
THREE(DEFINE)
#endif
