// __builtin_longjmp returns into the frame of the function that called __builtin_setjmp.
#include "corners.h"
step first, second, third;
void risky(void **buffer, ...);

#ifdef DRIVER
void risky(void **buffer, ...) {
    volatile char scratch[512];
    for (int i = 0; i < 512; i++)
        scratch[i] = -1;
    if (input != 3 && scratch[0])
        __builtin_longjmp(buffer, 1);
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f)
        CHECK(note(f(n)) == stirred(n) + (n != 3));
    return finish();
}
#else
static void *buffer[5];
static volatile unsigned saved;

// What the functions share ends at the call.
#define DEFINE(name, ...) \
    unsigned name(unsigned x) { \
        saved = STIR(x); \
        if (__builtin_setjmp(buffer)) \
            return saved + 1; \
        risky(buffer, __VA_ARGS__); \
        return saved; \
    }
DEFINE(first, 1)
DEFINE(second, 1, 2)
DEFINE(third, 1, 2, 3)
#endif
