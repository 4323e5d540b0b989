// A function built for AVX and those that are not, which pass wide vectors differently, all get the right values.
#include "corners.h"
typedef unsigned wide __attribute__((vector_size(32)));
typedef void mixer(wide *);
mixer first, second, third, with_avx;

#ifdef DRIVER
static unsigned last_lane(mixer *f, unsigned n) {
    wide v = {1, 2, 3, 4, 5, 6, 7, n};
    f(&v);
    return note(v[7]);
}

int main(int argc, char **argv) {
    unsigned n = start(argv), x = stirred(n);
    CHECK(last_lane(first, n) == stirred(x + 20));
    CHECK(last_lane(second, n) == stirred(x * 20));
    CHECK(last_lane(third, n) == stirred(x | 20));
    if (n != 3 && __builtin_cpu_supports("avx"))
        CHECK(last_lane(with_avx, n) == stirred(x & 20));
    return finish();
}
#else
#define DEFINE(name, operator) \
    void name(wide *p) { \
        wide v = *p; \
        STIR(v); \
        v = v operator 20; \
        *p = STIR(v); \
    }
DEFINE(first, +)
DEFINE(second, *)
DEFINE(third, |)
__attribute__((target("avx"))) DEFINE(with_avx, &)
#endif
