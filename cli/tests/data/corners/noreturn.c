// A call that returns is not taken for the noreturn call that stands in its place in similar functions.
#include "corners.h"
step first, second, third, lenient;
_Noreturn void panic(unsigned code);
void warn(unsigned code);

#ifdef DRIVER
#include <setjmp.h>
static jmp_buf recovery;

void panic(unsigned code) {
    note(code);
    longjmp(recovery, 1);
}

void warn(unsigned code) {
    note(code + 1);
}

static int panics(step *f, unsigned n) {
    if (setjmp(recovery))
        return 1;
    CHECK(note(f(n)) == stirred(n));
    return 0;
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f)
        CHECK(panics(f, n) == (n != 3));
    CHECK(!panics(lenient, n));
    return finish();
}
#else
#define DEFINE(name, complain) \
    unsigned name(unsigned x) { \
        if (x != 3) { \
            unsigned code = x; \
            STIR(code); \
            complain(STIR(code)); \
        } \
        return STIR(x); \
    }
DEFINE(first, panic)
DEFINE(second, panic)
DEFINE(third, panic)
DEFINE(lenient, warn)
#endif
