// A call to a function with the error attribute goes away once always_inline makes its condition false.
#include "corners.h"
step first, second, third;

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv);
    CHECK(note(first(n)) == stirred(stirred(n) & 0xf));
    CHECK(note(second(n)) == stirred(stirred(n) & 0xff));
    CHECK(note(third(n)) == stirred(stirred(n) & 0xfff));
    return finish();
}
#else
__attribute__((error("the field is too wide"))) void too_wide(void);

ALWAYS_INLINE unsigned field(unsigned x, unsigned width) {
    STIR(x);
    if (width > 16)
        too_wide();
    x &= (1u << width) - 1;
    return STIR(x);
}

unsigned first(unsigned x) { return field(x, 4); }
unsigned second(unsigned x) { return field(x, 8); }
unsigned third(unsigned x) { return field(x, 12); }
#endif
