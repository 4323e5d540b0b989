// A context that getcontext saved can be resumed, and a fibre keeps its locals while it is switched out.
#include "corners.h"
#include <ucontext.h>
step first, second, third;
extern ucontext_t scheduler, fibre;

#ifdef DRIVER
static step *task;
static volatile int done;
static char stack[1 << 16];

static void run(void) {
    CHECK(note(task(input)) == stirred(stirred(input) + (input == 3 ? 1 : 3)));
    done = 1;
}

int main(int argc, char **argv) {
    start(argv);
    FOR_THREE(f) {
        task = f;
        getcontext(&fibre);
        fibre.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
        fibre.uc_link = &scheduler;
        makecontext(&fibre, run, 0);
        for (done = 0; !done;)
            swapcontext(&scheduler, &fibre);
    }
    return finish();
}
#else
ucontext_t scheduler, fibre;

#define DEFINE(name) \
    unsigned name(unsigned n) { \
        ucontext_t again; \
        volatile unsigned turns = 0, wanted = n == 3 ? 1 : 3; \
        const unsigned before = STIR(n); \
        getcontext(&again); \
        swapcontext(&fibre, &scheduler); \
        if (++turns < wanted) \
            setcontext(&again); \
        unsigned x = before + turns; \
        return STIR(x); \
    }
THREE(DEFINE)
#endif
