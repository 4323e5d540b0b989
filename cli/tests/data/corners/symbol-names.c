// Functions keep names that are not plain ASCII words, and their noinline too.
#include "corners.h"
step größe, 计数;
step dotted __asm__("lib.v2$entry");
step listed __asm__("one,two:three");
step numeric __asm__("0");
extern void *volatile sites[2];

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv);
    step *all[] = {größe, 计数, dotted, listed, numeric};
    for (int i = 0; i < 5; i++) {
        CHECK(note(all[i](n)) == stirred(stirred(n)));
        CHECK_RARE(sites[0] != sites[1]);
    }
    return finish();
}
#else
void *volatile sites[2];

NOINLINE static void enregistré(int slot) {
    sites[slot] = __builtin_return_address(0);
}

#define DEFINE(name) \
    unsigned name(unsigned x) { \
        enregistré(0); \
        STIR(x); \
        enregistré(1); \
        return STIR(x); \
    }
DEFINE(größe)
DEFINE(计数)
DEFINE(dotted)
DEFINE(listed)
DEFINE(numeric)
#endif
