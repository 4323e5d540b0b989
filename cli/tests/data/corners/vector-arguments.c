// Functions built for AVX pass 256-bit vectors in registers, beside twins that pass them in memory.
#include "corners.h"
#define AVX __attribute__((target("avx")))
typedef unsigned wide __attribute__((vector_size(32)));
typedef void mixer(wide *);
mixer first, second, third, with_avx;
AVX wide reverse(wide v);

#ifdef DRIVER
AVX wide reverse(wide v) {
    return __builtin_shufflevector(v, v, 7, 6, 5, 4, 3, 2, 1, 0);
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f) {
        wide v = {1, 2, 3, 4, 5, 6, 7, n};
        f(&v);
        CHECK(note(v[7]) == stirred(stirred(n)));
    }
    if (n != 3 && __builtin_cpu_supports("avx")) {
        wide v = {1, 2, 3, 4, 5, 6, 7, n};
        with_avx(&v);
        CHECK(v[0] == stirred(stirred(n)) && v[7] == stirred(stirred(1)));
    }
    return finish();
}
#else
#define DEFINE(name, between) \
    void name(wide *p) { \
        wide v = *p; \
        STIR(v); \
        v = between(v); \
        *p = STIR(v); \
    }
DEFINE(first, )
DEFINE(second, )
DEFINE(third, )
AVX DEFINE(with_avx, reverse)
#endif
