// After longjmp, volatile locals and those that have not changed hold their values.
#include "corners.h"
#include <setjmp.h>
step first, second, third, wrapped;
unsigned risky(jmp_buf handler, unsigned x);

#ifdef DRIVER
unsigned risky(jmp_buf handler, unsigned x) {
    if (input != 3)
        longjmp(handler, 1);
    return x;
}

int main(int argc, char **argv) {
    unsigned n = start(argv), twice = stirred(stirred(n));
    unsigned expected = n == 3 ? stirred(twice) : stirred(n) + twice;
    FOR_THREE(f)
        CHECK(note(f(n)) == expected);
    CHECK(wrapped(n) == expected + n);
    return finish();
}
#else
#define DEFINE(name) \
    unsigned name(unsigned n) { \
        jmp_buf handler; \
        const unsigned before = STIR(n); \
        volatile unsigned progress = 0; \
        if (setjmp(handler)) \
            return before + progress; \
        unsigned x = before; \
        progress = STIR(x); \
        x = risky(handler, x); \
        return STIR(x); \
    }
THREE(DEFINE)

unsigned wrapped(unsigned n) {
    return second(n) + n;
}
#endif
