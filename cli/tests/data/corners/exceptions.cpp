// An exception reaches the handler for its type, where similar functions catch other types.
#include "corners.h"
step first, second, third, risky;
struct Timeout {
    unsigned code;
};
struct Refusal {
    unsigned code;
};

#ifdef DRIVER
unsigned risky(unsigned x) {
    if (input != 3)
        throw Refusal{x};
    return x;
}

int main(int, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f) {
        try {
            CHECK(note(f(n)) == stirred(stirred(n) + (n != 3)));
            CHECK_RARE(f == second);
        } catch (Refusal &) {
            CHECK(f != second);
        }
    }
    return finish();
}
#else
#define DEFINE(name, Caught) \
    unsigned name(unsigned x) { \
        try { \
            STIR(x); \
            x = risky(x); \
        } catch (Caught &error) { \
            x = error.code + 1; \
        } \
        return STIR(x); \
    }
DEFINE(first, Timeout)
DEFINE(second, Refusal)
DEFINE(third, Timeout)
#endif
