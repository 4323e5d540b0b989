// A large struct that is passed and returned by value is a copy, which the callee can change.
#include "corners.h"
struct block {
    unsigned word[40];
};
typedef struct block filter(struct block, unsigned);
filter first, second, third, scribble;

#ifdef DRIVER
struct block scribble(struct block b, unsigned x) {
    ((volatile struct block *)&b)->word[input % 40] += x;
    return b;
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    struct block original = {{[0 ... 39] = 5}};
    FOR_THREE(f) {
        struct block result = f(original, n);
        CHECK(note(result.word[n % 40]) == 5 + stirred(stirred(n) + 5));
        CHECK(result.word[39] == 5 && original.word[n % 40] == 5);
    }
    return finish();
}
#else
#define DEFINE(name) \
    struct block name(struct block b, unsigned n) { \
        unsigned x = n; \
        STIR(x); \
        scribble(b, x); \
        x += b.word[n % 40]; \
        b.word[n % 40] += STIR(x); \
        return b; \
    }
THREE(DEFINE)
#endif
