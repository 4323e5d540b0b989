// A large buffer that noinline keeps out of a recursive function's frame does not overflow the stack.
#include "corners.h"
unsigned descend(unsigned depth);
unsigned fill(char *buffer, unsigned seed);

#ifdef DRIVER
unsigned fill(char *buffer, unsigned seed) {
    buffer[0] = seed & 63;
    return note(seed);
}

int main(int argc, char **argv) {
    note(descend(start(argv)));
    return finish();
}
#else
NOINLINE static unsigned format(unsigned x) {
    char buffer[1 << 16];
    x = fill(buffer, x);
    return x + buffer[0];
}

unsigned descend(unsigned depth) {
    if (depth == 0)
        return 1;
    unsigned x = descend(depth - 1);
    STIR(x);
    return format(x);
}
#endif
