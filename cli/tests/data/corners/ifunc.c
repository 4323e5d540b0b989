// A call to an indirect function goes where its own resolver says.
#include "corners.h"
step first, second, third;

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv);
    CHECK(note(first(n)) == stirred(stirred(n) + 1));
    CHECK(note(second(n)) == stirred(stirred(n) + 1));
    CHECK(note(third(n)) == stirred(stirred(n) - 1));
    return finish();
}
#else
static unsigned up(unsigned x) { return x + 1; }
static unsigned also_up(unsigned x) { return x + 1; }
static unsigned down(unsigned x) { return x - 1; }

#define DEFINE(name, choice) \
    static step *resolve_##name(void) { \
        __builtin_cpu_init(); \
        return __builtin_cpu_supports("sse2") ? choice : 0; \
    } \
    __attribute__((ifunc("resolve_" #name))) step chosen_##name; \
    unsigned name(unsigned x) { \
        STIR(x); \
        x = chosen_##name(x); \
        return STIR(x); \
    }
DEFINE(first, up)
DEFINE(second, also_up)
DEFINE(third, down)
#endif
