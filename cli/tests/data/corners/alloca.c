// Memory from alloca lives until its function returns, and no longer.
#include "corners.h"
struct node {
    struct node *next;
    unsigned value;
};
step first, second, third, repeat;
unsigned total(struct node *list);

#ifdef DRIVER
unsigned total(struct node *list) {
    unsigned sum = 0;
    for (int left = 8; list && left--; list = list->next)
        sum += list->value;
    return sum;
}

int main(int argc, char **argv) {
    unsigned n = start(argv), expected = 0;
    for (unsigned i = 0; i <= (n + 1) % 4; i++)
        expected += stirred(stirred(i));
    FOR_THREE(f)
        CHECK(note(f((n + 1) % 4)) == expected);
    CHECK(repeat(n) == n * stirred(stirred(0)));
    return finish();
}
#else
#define DEFINE(name) \
    unsigned name(unsigned last) { \
        struct node *list = 0; \
        for (unsigned i = 0; i <= last; i++) { \
            unsigned x = i; \
            STIR(x); \
            struct node *node = __builtin_alloca(4096); \
            node->next = list; \
            node->value = STIR(x); \
            list = node; \
        } \
        return total(list); \
    }
THREE(DEFINE)

unsigned repeat(unsigned times) {
    unsigned sum = 0;
    while (times--)
        sum += second(0);
    return sum;
}
#endif
