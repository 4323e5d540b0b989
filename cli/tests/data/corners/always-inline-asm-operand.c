// The argument of an always_inline function reaches an "i" operand of its asm as a constant.
#include "corners.h"
step first, second, third;

#ifdef DRIVER
static unsigned expected(unsigned x, int bits) {
    return stirred(__builtin_rotateleft32(stirred(x), bits));
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    CHECK(note(first(n)) == expected(n, 3));
    CHECK(note(second(n)) == expected(n, 11));
    CHECK(note(third(n)) == expected(n, 19));
    return finish();
}
#else
ALWAYS_INLINE unsigned rotate(unsigned x, int bits) {
    STIR(x);
    __asm__("roll %1, %0" : "+r"(x) : "i"(bits) : "cc");
    return STIR(x);
}

unsigned first(unsigned x) { return rotate(x, 3); }
unsigned second(unsigned x) { return rotate(x, 11); }
unsigned third(unsigned x) { return rotate(x, 19); }
#endif
