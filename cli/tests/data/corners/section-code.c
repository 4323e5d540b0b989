// The code of a noinline function in a named section runs in that section.
#include "corners.h"
step first, second, third, entry;
unsigned probe(unsigned x);

#ifdef DRIVER
extern char __start_resident[], __stop_resident[];

unsigned probe(unsigned x) {
    char *from = __builtin_return_address(0);
    CHECK_RARE(from >= __start_resident && from < __stop_resident);
    return x + 1;
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f)
        CHECK(note(f(n)) == entry(n) - 1);
    return finish();
}
#else
#define DEFINE(name) \
    NOINLINE __attribute__((section("resident"))) unsigned name(unsigned x) { \
        STIR(x); \
        x = probe(x); \
        return STIR(x); \
    }
THREE(DEFINE)

unsigned entry(unsigned x) {
    return second(x) + 1;
}
#endif
