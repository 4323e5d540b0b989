// The functions that ask for a patchable entry, and no others, start with a no-op and are listed for the patcher.
// inspect: first has nop
// inspect: second has nop
// inspect: third has nop
#include "corners.h"
step first, second, third, plain;

#ifdef DRIVER
extern step *__start___patchable_function_entries[], *__stop___patchable_function_entries[];

static int listed(step *f) {
    int times = 0;
    for (step **entry = __start___patchable_function_entries; entry < __stop___patchable_function_entries; entry++)
        times += *entry == f;
    return times;
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f) {
        CHECK(note(f(n)) == plain(n));
        CHECK_RARE(listed(f) == 1);
    }
    CHECK_RARE(__stop___patchable_function_entries - __start___patchable_function_entries == 3);
    return finish();
}
#else
#define DEFINE(name) \
    unsigned name(unsigned x) { \
        STIR(x); \
        return STIR(x); \
    }
#define PATCHABLE(name) __attribute__((patchable_function_entry(5))) DEFINE(name)
THREE(PATCHABLE)
DEFINE(plain)
#endif
