// A function declared returns_twice can return again into its caller's frame, after other calls have used the stack.
#include "corners.h"
step first, second, third;
__attribute__((returns_twice)) int checkpoint(void *buffer) __asm__("_setjmp");
__attribute__((noreturn)) void roll_back(void *buffer, int value) __asm__("_longjmp");
void attempt(void *buffer, unsigned tries);

#ifdef DRIVER
void attempt(void *buffer, unsigned tries) {
    volatile char scratch[512];
    for (int i = 0; i < 512; i++)
        scratch[i] = -1;
    if (input != 3 && tries < 4 && scratch[0])
        roll_back(buffer, 1);
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f)
        CHECK(note(f(n)) == stirred(stirred(n) + (n == 3 ? 1 : 4)));
    return finish();
}
#else
static long buffer[64];

#define DEFINE(name) \
    unsigned name(unsigned x) { \
        volatile unsigned tries = 0; \
        const unsigned before = STIR(x); \
        checkpoint(buffer); \
        attempt(buffer, ++tries); \
        unsigned after = before + tries; \
        return STIR(after); \
    }
THREE(DEFINE)
#endif
