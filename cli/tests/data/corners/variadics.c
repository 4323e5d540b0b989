// A variadic function reads its own arguments, from registers and from the stack, also through a copied list.
#include "corners.h"
#include <stdarg.h>
typedef unsigned variadic(unsigned x, ...);
variadic first, second, third;
unsigned consume(unsigned count, va_list list);

#ifdef DRIVER
unsigned consume(unsigned count, va_list list) {
    unsigned sum = 0;
    while (count--) {
        sum += va_arg(list, int);
        sum += va_arg(list, double);
    }
    return sum;
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f) {
        unsigned x = f(n, 1, 1., 2, 2., 3, 3., 4, 4., 5, 5., 6, 6., 7, 7., 8, 8., 9, 9.);
        CHECK(note(x) == stirred(stirred(n) + (n == 3 ? 0 : 180)));
    }
    return finish();
}
#else
#define DEFINE(name) \
    unsigned name(unsigned x, ...) { \
        va_list list, copy; \
        unsigned count = x == 3 ? 0 : 9; \
        STIR(x); \
        va_start(list, x); \
        va_copy(copy, list); \
        x += consume(count, list); \
        x += consume(count, copy); \
        va_end(copy); \
        va_end(list); \
        return STIR(x); \
    }
THREE(DEFINE)
#endif
