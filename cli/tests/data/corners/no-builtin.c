// A program's own memset, marked no_builtin, does not become a call to itself, though its twins' loops may call it.
#include "corners.h"
typedef void *filler(void *to, int byte, size_t size);
filler first, second, third;
extern volatile unsigned state;

#ifdef DRIVER
int main(int argc, char **argv) {
    static char bytes[5002];
    unsigned n = start(argv), size = n == 3 ? 0 : n + 1;
    char byte = 0;
    FOR_THREE(f) {
        CHECK(f(bytes, ++byte, size) == bytes);
        CHECK(bytes[n] == (size ? byte : 0) && bytes[size] == 0);
        note(bytes[0]);
    }
    return finish();
}
#else
volatile unsigned state;

#define DEFINE(name) \
    void *name(void *to, int byte, size_t size) { \
        unsigned x = state; \
        state = STIR(x); \
        size_t i = 0; \
        if (size) \
            do \
                ((char *)to)[i] = byte; \
            while (++i < size); \
        state = STIR(x); \
        return to; \
    }
THREE(DEFINE)
__attribute__((no_builtin)) DEFINE(memset)
#endif
