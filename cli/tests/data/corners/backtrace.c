// The unwinder finds its way from a callee, through a noinline function, back to main.
#include "corners.h"
step first, second, third, inner, sample;

#ifdef DRIVER
#include <unwind.h>
int main(int argc, char **argv);

static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *seen) {
    uintptr_t function = _Unwind_GetRegionStart(context);
    *(int *)seen |= (function == (uintptr_t)inner) | (function == (uintptr_t)main) << 1;
    return _URC_NO_REASON;
}

unsigned sample(unsigned x) {
    int seen = 0;
    _Unwind_Backtrace(visit, &seen);
    CHECK_RARE(seen == 3);
    return x;
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f)
        CHECK(note(f(n)) == stirred(stirred(n) + 1));
    return finish();
}
#else
NOINLINE unsigned inner(unsigned x) {
    return sample(x) + 1;
}

#define DEFINE(name) \
    unsigned name(unsigned x) { \
        STIR(x); \
        x = inner(x); \
        return STIR(x); \
    }
THREE(DEFINE)
#endif
