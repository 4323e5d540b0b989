// A function limited to the general registers leaves the vector registers alone, though its twins use them.
// inspect: in_kernel lacks xmm
#include "corners.h"
struct packet {
    unsigned long words[4];
};
typedef unsigned mover(struct packet *to, const struct packet *from, unsigned x);
mover first, second, third, in_kernel;

#ifdef DRIVER
// Calls `f` with a pattern in xmm0, and returns what is left of it.
__attribute__((naked)) static int watch(struct packet *to, const struct packet *from, unsigned x, mover *f) {
    __asm__("push %rax\n pcmpeqd %xmm0, %xmm0\n call *%rcx\n movd %xmm0, %eax\n pop %rcx\n ret");
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    struct packet from = {{n, 1, 2, 3}}, to;
    FOR_THREE(f)
        CHECK(note(f(&to, &from, n)) == in_kernel(&to, &from, n));
    CHECK_RARE(watch(&to, &from, n, in_kernel) == -1);
    CHECK(to.words[0] == n);
    return finish();
}
#else
#define DEFINE(name) \
    unsigned name(struct packet *to, const struct packet *from, unsigned x) { \
        STIR(x); \
        *to = *from; \
        return STIR(x); \
    }
THREE(DEFINE)
__attribute__((target("general-regs-only"))) DEFINE(in_kernel)
#endif
