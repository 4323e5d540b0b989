// Code that __builtin_constant_p guards is compiled only where the value is a constant.
#include "corners.h"
step first, second, third;

#ifdef DRIVER
static unsigned expected(unsigned x, unsigned bit) {
    return stirred((stirred(x) ^ 1u << bit) ^ 1u << (x & 31));
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    CHECK(note(first(n)) == expected(n, 1));
    CHECK(note(second(n)) == expected(n, 9));
    CHECK(note(third(n)) == expected(n, 30));
    return finish();
}
#else
ALWAYS_INLINE unsigned flip(unsigned x, unsigned bit) {
    if (__builtin_constant_p(bit))
        __asm__("xorl %1, %0" : "+r"(x) : "i"(1u << bit) : "cc");
    else
        __asm__("btcl %1, %0" : "+r"(x) : "r"(bit) : "cc");
    return x;
}

#define DEFINE(name, bit) \
    unsigned name(unsigned n) { \
        unsigned x = n; \
        STIR(x); \
        x = flip(flip(x, bit), n & 31); \
        return STIR(x); \
    }
DEFINE(first, 1)
DEFINE(second, 9)
DEFINE(third, 30)
#endif
