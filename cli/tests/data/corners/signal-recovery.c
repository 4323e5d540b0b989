// A signal handler sees the volatile stores before a fault, and siglongjmp leaves it for the frame that set the buffer.
#include "corners.h"
#include <setjmp.h>
typedef unsigned prober(volatile unsigned *address, unsigned x);
prober first, second, third;
extern sigjmp_buf recovery;
extern volatile unsigned stage;

#ifdef DRIVER
#include <signal.h>
#include <sys/mman.h>

static void on_fault(int number) {
    CHECK(stage == stirred(input));
    siglongjmp(recovery, 1);
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    unsigned *page = mmap(0, 4096, n == 3 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    FOR_THREE(f) {
        signal(SIGSEGV, on_fault);
        CHECK(note(f(page, n)) == (n == 3 ? stirred(stirred(n)) : ~n));
    }
    return finish();
}
#else
sigjmp_buf recovery;
volatile unsigned stage;

#define DEFINE(name) \
    unsigned name(volatile unsigned *address, const unsigned n) { \
        if (sigsetjmp(recovery, 1)) \
            return ~n; \
        unsigned x = n; \
        stage = STIR(x); \
        x += *address; \
        stage = 0; \
        return STIR(x); \
    }
THREE(DEFINE)
#endif
