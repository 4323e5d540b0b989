// An extern template is defined elsewhere, but its always_inline members that are left out of that must be at hand.
#include "corners.h"
step first, second, third;

template <int N> struct Counter {
    static unsigned count;
    static unsigned bump(unsigned x) { return count += STIR(x); }
    __attribute__((always_inline, exclude_from_explicit_instantiation)) static unsigned mix(unsigned x) {
        return STIR(x);
    }
};
template <int N> unsigned Counter<N>::count = N;
extern template struct Counter<1>;
extern template struct Counter<2>;
extern template struct Counter<3>;

#ifdef DRIVER
template struct Counter<1>;
template struct Counter<2>;

int main(int, char **argv) {
    unsigned n = start(argv), initial = 0;
    FOR_THREE(f)
        CHECK(note(f(n)) == stirred(++initial + stirred(n)));
    CHECK(Counter<2>::count == 2 + stirred(n));
    CHECK(Counter<3>::bump(0) == 3 + stirred(n) + stirred(0));
    return finish();
}
#else
template struct Counter<3>;

unsigned first(unsigned x) { return Counter<1>::mix(Counter<1>::bump(x)); }
unsigned second(unsigned x) { return Counter<2>::mix(Counter<2>::bump(x)); }
unsigned third(unsigned x) { return Counter<3>::mix(Counter<3>::bump(x)); }
#endif
