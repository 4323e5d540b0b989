// Functions with no target attribute run on any x86-64, though their twins use XOP, which no current CPU has.
// inspect: first lacks vprot|[[:space:]]vp
#include "corners.h"
typedef unsigned lanes __attribute__((vector_size(16)));
typedef lanes mixer(lanes);
mixer first, second, third;

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f) {
        lanes v = f((lanes){n, 1, 2, 3});
        CHECK(note(v[0]) == (n == 3 ? 3 : stirred(__builtin_rotateleft32(stirred(n), 7))));
    }
    return finish();
}
#else
#define DEFINE(name) \
    lanes name(lanes v) { \
        if (v[0] == 3) \
            return v; \
        STIR(v); \
        v = v << 7 | v >> 25; \
        return STIR(v); \
    }
__attribute__((target("xop"))) DEFINE(with_xop)
THREE(DEFINE)
__attribute__((target("xop"))) DEFINE(also_with_xop)
#endif
