// An inline definition defines no symbol, and its address is that of the external definition elsewhere.
#include "corners.h"
step first, second, third;
step *choose(unsigned which);

inline unsigned hash(unsigned x) { return STIR(x); }
inline unsigned digest(unsigned x) { return STIR(x); }

#ifdef DRIVER
extern step hash, digest;

int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f)
        CHECK(note(f(n)) == stirred(stirred(stirred(n))));
    CHECK(choose(n) == (n & 2 ? hash : digest));
    return finish();
}
#else
step *choose(unsigned which) {
    return which & 2 ? hash : digest;
}

#define DEFINE(name) \
    unsigned name(unsigned x) { \
        STIR(x); \
        return digest(hash(x)); \
    }
THREE(DEFINE)
#endif
