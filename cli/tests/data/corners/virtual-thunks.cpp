// Thunks adjust `this` and covariant results, also for variadic methods and virtual bases.
#include "corners.h"
struct Left {
    virtual unsigned mix(unsigned x) = 0;
    unsigned left = 1;
};
struct Right {
    virtual unsigned blend(unsigned x) = 0;
    virtual unsigned log(unsigned x, ...) = 0;
    virtual Right *self() = 0;
    unsigned right = 2;
};
struct Shared {
    virtual unsigned fold(unsigned x) = 0;
};
struct Both : Left, Right, virtual Shared {
    unsigned mix(unsigned x) override;
    unsigned blend(unsigned x) override;
    unsigned fold(unsigned x) override;
    unsigned log(unsigned x, ...) override;
    Both *self() override;
    unsigned own = 40;
};

#ifdef DRIVER
int main(int, char **argv) {
    unsigned n = start(argv), expected = stirred(stirred(n) + 40);
    Both both;
    Right *volatile right = &both;
    Shared *volatile shared = &both;
    CHECK(note(both.mix(n)) == expected);
    CHECK_RARE(right->blend(n) == expected && shared->fold(n) == expected);
    CHECK_RARE(right->log(n, 5) == expected + 5 && right->self() == right);
    return finish();
}
#else
#define DEFINE(name) \
    unsigned Both::name(unsigned x) { \
        STIR(x); \
        x += own; \
        return STIR(x); \
    }
DEFINE(mix)
DEFINE(blend)
DEFINE(fold)

unsigned Both::log(unsigned x, ...) {
    __builtin_va_list list;
    __builtin_va_start(list, x);
    x = fold(x) + __builtin_va_arg(list, int);
    __builtin_va_end(list);
    return x;
}

Both *Both::self() { return this; }
#endif
