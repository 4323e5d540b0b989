// Each of several handlers gets its own type, where the same handlers come in different orders.
#include "corners.h"
step first, second, third;
void raise_error();
struct Busy {};
struct Lost {};
struct Full {};

#ifdef DRIVER
void raise_error() {
    if (input == 7)
        throw Busy{};
    if (input != 3)
        throw Lost{};
}

int main(int, char **argv) {
    unsigned n = start(argv);
    CHECK(note(first(n)) == (n == 3 ? 0 : n == 7 ? stirred(n) : ~stirred(n)));
    CHECK(note(second(n)) == (n == 3 ? 0 : n == 7 ? ~stirred(n) : stirred(n)));
    CHECK(note(third(n)) == (n == 3 ? 0 : n == 7 ? 1 : ~stirred(n)));
    return finish();
}
#else
#define DEFINE(name, One, Other) \
    unsigned name(unsigned x) { \
        try { \
            raise_error(); \
        } catch (One &) { \
            return STIR(x); \
        } catch (Other &) { \
            return ~STIR(x); \
        } catch (...) { \
            return 1; \
        } \
        return 0; \
    }
DEFINE(first, Busy, Lost)
DEFINE(second, Lost, Busy)
DEFINE(third, Full, Lost)
#endif
