// A loop of ldrex and strex updates a word of its own width, and barriers keep their constant operands.
// target: armv7a-linux-gnueabihf
#include "corners.h"
typedef unsigned updater(unsigned *word, unsigned x);
updater first, second, third;

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv), word = 0;
    FOR_THREE(f) {
        unsigned before = word;
        CHECK(note(f(&word, n)) == stirred(stirred(n)));
        CHECK(word == before + stirred(n));
    }
    return finish();
}
#else
#define DEFINE(name, domain) \
    unsigned name(unsigned *word, unsigned x) { \
        STIR(x); \
        while (__builtin_arm_strex(__builtin_arm_ldrex(word) + x, word)) \
            ; \
        __builtin_arm_dmb(domain); \
        return STIR(x); \
    }
DEFINE(first, 0xf)
DEFINE(second, 0xe)
DEFINE(third, 0xa)
#endif
