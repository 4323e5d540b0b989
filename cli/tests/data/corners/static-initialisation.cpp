// Globals are constructed in order, and a local static once, or again if its first construction throws.
#include "corners.h"
step first, second, third, next_ticket;
extern unsigned early, late;

#ifdef DRIVER
static unsigned tickets;
static bool refuse;

unsigned next_ticket(unsigned x) {
    if (refuse)
        throw x;
    return x + ++tickets;
}

int main(int, char **argv) {
    unsigned n = start(argv);
    CHECK(early == 11 && late == 13);
    FOR_THREE(f) {
        try {
            refuse = n != 3;
            f(n);
        } catch (unsigned) {
            refuse = false;
        }
        unsigned value = f(n);
        CHECK(note(value) == stirred(stirred(n) + tickets));
        CHECK(f(n + 1) == value);
    }
    CHECK(tickets == 5);
    return finish();
}
#else
unsigned early = next_ticket(10);
unsigned late = next_ticket(early);

#define DEFINE(name) \
    unsigned name(unsigned x) { \
        static const unsigned once = next_ticket(STIR(x)); \
        x = once; \
        return STIR(x); \
    }
THREE(DEFINE)
#endif
