// A table that the linker gathers from a named section has every entry, though some are equal and none is named.
#include "corners.h"
struct command {
    step *run;
    unsigned long weight;
};
unsigned run_all(unsigned x);
extern const struct command __start_commands[], __stop_commands[];

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv);
    CHECK(__stop_commands - __start_commands == 6);
    CHECK(note(run_all(n)) == 12 * stirred(n));
    return finish();
}
#else
#define ENTRY __attribute__((used, section("commands"))) static const struct command
#define DEFINE(name) \
    static unsigned name(unsigned x) { \
        return STIR(x); \
    } \
    ENTRY name##_entry = {name, 2}; \
    ENTRY name##_again = {name, 2};
THREE(DEFINE)

unsigned run_all(unsigned x) {
    unsigned sum = 0;
    for (const struct command *c = __start_commands; c < __stop_commands; c++)
        sum += c->run(x) * c->weight;
    return sum;
}
#endif
