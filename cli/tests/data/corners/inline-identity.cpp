// Each instance of a function template has one address and one local static in the whole program.
#include "corners.h"
step *instance(int which);
step tally;

template <int Tag> unsigned type_id(unsigned x) {
    return STIR(x);
}

template <int Tag> unsigned accumulate(unsigned x) {
    static unsigned total;
    return total += STIR(x);
}

#ifdef DRIVER
int main(int, char **argv) {
    unsigned n = start(argv);
    step *volatile here[] = {type_id<0>, type_id<1>, type_id<2>};
    for (int i = 0; i < 3; i++) {
        CHECK(note(instance(i)(n)) == stirred(n));
        for (int j = 0; j < 3; j++)
            CHECK_RARE((instance(i) == here[j]) == (i == j));
    }
    accumulate<1>(n);
    CHECK(tally(n) == 4 * stirred(n));
    return finish();
}
#else
step *instance(int which) {
    return which == 0 ? type_id<0> : which == 1 ? type_id<1> : type_id<2>;
}

unsigned tally(unsigned x) {
    return accumulate<0>(x) + accumulate<1>(x) + accumulate<2>(x);
}
#endif
