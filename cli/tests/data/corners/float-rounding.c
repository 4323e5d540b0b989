// Under FENV_ACCESS, each division is done in the rounding mode that was set just before it.
#include "corners.h"
#include <fenv.h>
typedef double bracket(double top, double bottom, unsigned *x);
bracket first, second, third;

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv), x = n;
    FOR_THREE(f) {
        double width = f(3, n == 3 ? 3 : 7, &x);
        CHECK(n == 3 ? width == 0 : width > 0);
        CHECK(fegetround() == FE_TONEAREST);
        note(x);
    }
    return finish();
}
#else
#pragma STDC FENV_ACCESS ON

#define DEFINE(name) \
    double name(double top, double bottom, unsigned *state) { \
        unsigned x = *state; \
        STIR(x); \
        fesetround(FE_UPWARD); \
        double above = top / bottom; \
        fesetround(FE_DOWNWARD); \
        double below = top / bottom; \
        fesetround(FE_TONEAREST); \
        *state = STIR(x); \
        return above - below; \
    }
THREE(DEFINE)
#endif
