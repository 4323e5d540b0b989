// In an always_inline function, the return address is that of the function that it is inlined into.
#include "corners.h"
step first, second, third;
extern char *owner;

#ifdef DRIVER
extern char __start_callers[], __stop_callers[];

NOINLINE __attribute__((section("callers"))) static void call(step *f, unsigned n) {
    note(f(n));
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f) {
        call(f, n);
        CHECK_RARE(owner >= __start_callers && owner < __stop_callers);
    }
    return finish();
}
#else
char *owner;

ALWAYS_INLINE unsigned take_lock(unsigned x) {
    STIR(x);
    owner = __builtin_return_address(0);
    return STIR(x);
}

#define DEFINE(name) \
    unsigned name(unsigned x) { \
        return take_lock(x) + 1; \
    }
THREE(DEFINE)
#endif
