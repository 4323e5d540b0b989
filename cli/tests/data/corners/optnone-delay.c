// A delay loop that its author marked optnone stays a loop, and is still called.
// inspect: delay has [[:space:]]j[a-z]+[[:space:]]
// inspect: pulse has R_X86_64_PLT32[[:space:]]+delay|<delay>
#include "corners.h"
unsigned pulse(volatile unsigned *pin, unsigned turns);

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv), pin = 1;
    CHECK(note(pulse(&pin, n)) == stirred(n));
    CHECK(pin == 0);
    return finish();
}
#else
__attribute__((optnone)) void delay(unsigned turns) {
    for (unsigned i = 0; i < turns; i++)
        ;
}

unsigned pulse(volatile unsigned *pin, unsigned turns) {
    *pin = 1;
    delay(turns);
    *pin = 0;
    return STIR(turns);
}
#endif
