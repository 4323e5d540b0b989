// An alias has its target's address, and a weak alias of a default handler can be replaced.
#include "corners.h"
step fallback, twin, other_name, on_timer, on_serial, dispatch;
extern step *const vectors[4];

#ifdef DRIVER
unsigned on_serial(unsigned x) {
    return input == 3 ? stirred(x) : x + 1;
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    step *volatile target = fallback, *volatile second_target = twin;
    CHECK_RARE(vectors[0] == target);
    CHECK_RARE(vectors[1] == on_serial);
    CHECK_RARE(vectors[2] == second_target);
    CHECK_RARE(vectors[3] != target);
    CHECK(note(dispatch(n)) == on_serial(stirred(stirred(n))));
    return finish();
}
#else
unsigned fallback(unsigned x) { return STIR(x); }
unsigned twin(unsigned x) { return STIR(x); }

step other_name __attribute__((alias("twin")));
step on_timer __attribute__((weak, alias("fallback")));
step on_serial __attribute__((weak, alias("fallback")));
step *const vectors[4] = {on_timer, on_serial, other_name, twin};

unsigned dispatch(unsigned x) {
    return on_serial(on_timer(other_name(x)));
}
#endif
