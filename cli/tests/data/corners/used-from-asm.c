// Static functions and data marked used keep their names and their calling convention for the asm that needs them.
#include "corners.h"
step enter_first, enter_second, enter_third;
void set_bias(unsigned);

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv);
    set_bias(n);
    CHECK(note(enter_first(n)) == stirred(stirred(n) + n));
    CHECK(note(enter_second(1)) == stirred(stirred(1) + n));
    CHECK(note(enter_third(2)) == stirred(stirred(2) + n));
    return finish();
}
#else
__attribute__((used)) static unsigned bias;
__asm__(".text\n .globl set_bias\n set_bias: movl %edi, bias(%rip)\n ret");

#define DEFINE(name) \
    __attribute__((used, cold)) static unsigned name(unsigned x) { \
        STIR(x); \
        x += bias; \
        return STIR(x); \
    } \
    __asm__(".text\n .globl enter_" #name "\n enter_" #name ": jmp " #name);
THREE(DEFINE)
#endif
