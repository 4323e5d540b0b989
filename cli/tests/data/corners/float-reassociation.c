// A compensated sum is computed as written, though its twins allow fast floating-point arithmetic.
#include "corners.h"
typedef double loss(double big, double small, unsigned *x);
loss first, second, third, exact;

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv), x = n;
    FOR_THREE(f)
        CHECK(f(8, 1, &x) == 0);
    CHECK(exact(n == 3 ? 8 : 0x1p60, 1, &x) == (n == 3 ? 0 : -1));
    note(x);
    return finish();
}
#else
#define DEFINE(name) \
    double name(double big, double small, unsigned *state) { \
        unsigned x = *state; \
        STIR(x); \
        double lost = ((big + small) - big) - small; \
        *state = STIR(x); \
        return lost; \
    }
#pragma float_control(precise, off, push)
THREE(DEFINE)
#pragma float_control(pop)
DEFINE(exact)
#endif
