// Unwinding destroys exactly the objects that were constructed, in reverse order.
#include "corners.h"
step first, second, third;
struct Guard {
    explicit Guard(unsigned id);
    ~Guard();
    unsigned id;
};

#ifdef DRIVER
static unsigned trace;

Guard::Guard(unsigned id) : id(id) {
    if (input != 3 && id == 2 + input % 2)
        throw id;
}

Guard::~Guard() {
    trace = trace * 10 + id;
}

int main(int, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f) {
        trace = 0;
        try {
            note(f(n));
        } catch (unsigned) {
        }
        CHECK(note(trace) == (n == 3 ? 321 : n % 2 ? 21 : 1));
    }
    return finish();
}
#else
#define DEFINE(name) \
    unsigned name(unsigned x) { \
        STIR(x); \
        Guard outer(1); \
        STIR(x); \
        Guard middle(2); \
        Guard inner(3); \
        return STIR(x); \
    }
THREE(DEFINE)
#endif
