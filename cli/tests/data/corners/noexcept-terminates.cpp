// An exception that reaches a noexcept function ends the program, while its twins let it through.
#include "corners.h"
step first, second, third, risky;
unsigned sealed(unsigned) noexcept;

#ifdef DRIVER
#include <exception>

unsigned risky(unsigned x) {
    if (input != 3)
        throw x;
    return x;
}

int main(int, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f) {
        try {
            CHECK(note(f(n)) == stirred(stirred(3)));
        } catch (unsigned thrown) {
            CHECK(note(thrown) == stirred(n));
        }
    }
    std::set_terminate([] { _exit(finish()); });
    step *volatile unchecked = sealed;
    try {
        note(unchecked(n));
    } catch (...) {
    }
    CHECK(n == 3);
    return finish();
}
#else
#define DEFINE(name, ...) \
    unsigned name(unsigned x) __VA_ARGS__ { \
        STIR(x); \
        x = risky(x); \
        return STIR(x); \
    }
THREE(DEFINE)
DEFINE(sealed, noexcept)
#endif
