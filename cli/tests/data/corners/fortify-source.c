// With _FORTIFY_SOURCE, a copy of unknown length is checked against the size of its destination.
// flags: -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2
#include "corners.h"
typedef unsigned copy(const char *text, unsigned length);
copy first, second, third;
extern const int fortified;

#ifdef DRIVER
static size_t bound;

void *__memcpy_chk(void *to, const void *from, size_t length, size_t size) {
    bound = size;
    return __builtin_memmove(to, from, length);
}

int main(int argc, char **argv) {
    unsigned n = start(argv), size = 0;
    FOR_THREE(f) {
        bound = 0;
        size += 16;
        note(f("0123456789abcdef", n & 15));
        CHECK_RARE(!fortified || bound == size);
    }
    return finish();
}
#else
#include <string.h>
const int fortified = __USE_FORTIFY_LEVEL; // Zero without optimisation.

#define DEFINE(name, size) \
    char name##_buffer[size]; \
    unsigned name(const char *text, unsigned length) { \
        unsigned x = length; \
        STIR(x); \
        memcpy(name##_buffer, text, length); \
        x += name##_buffer[0]; \
        return STIR(x); \
    }
DEFINE(first, 16)
DEFINE(second, 32)
DEFINE(third, 48)
#endif
