// Pointers to different member functions compare unequal, and each calls its own, virtual or not.
#include "corners.h"
struct Machine {
    using State = unsigned (Machine::*)(unsigned);
    unsigned idle(unsigned), busy(unsigned), done(unsigned);
    virtual unsigned custom(unsigned);
    unsigned run(State state, unsigned x);
    State last;
};

#ifdef DRIVER
int main(int, char **argv) {
    unsigned n = start(argv);
    Machine machine;
    Machine::State states[] = {&Machine::idle, &Machine::busy, &Machine::done, &Machine::custom};
    for (int i = 0; i < 4; i++) {
        CHECK(note(machine.run(states[i], n)) == stirred(stirred(n)));
        for (int j = 0; j < 4; j++)
            CHECK_RARE((machine.last == states[j]) == (i == j));
    }
    return finish();
}
#else
#define DEFINE(name) \
    unsigned Machine::name(unsigned x) { \
        STIR(x); \
        last = &Machine::name; \
        return STIR(x); \
    }
DEFINE(idle)
DEFINE(busy)
DEFINE(done)
DEFINE(custom)

unsigned Machine::run(State state, unsigned x) {
    return (this->*state)(x);
}
#endif
