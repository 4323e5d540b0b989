// A volatile copy whose result is not used still reads the device, though its twins' plain copies need not.
#include "corners.h"
struct registers {
    unsigned word[4];
};
typedef unsigned reader(void *device, unsigned x);
reader first, second, third, acknowledge;

#ifdef DRIVER
#include <signal.h>
#include <sys/mman.h>
static _Alignas(4096) char device[4096];
static volatile sig_atomic_t touched;

static void on_access(int number) {
    touched = mprotect(device, sizeof device, PROT_READ) == 0;
    signal(SIGSEGV, SIG_DFL);
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f)
        note(f(device, n));
    signal(SIGSEGV, on_access);
    CHECK(mprotect(device, sizeof device, PROT_NONE) == 0);
    CHECK(acknowledge(device, n) == stirred(stirred(n)));
    CHECK_RARE(touched);
    return finish();
}
#else
#define DEFINE(name, qualifier) \
    unsigned name(void *device, unsigned x) { \
        static struct registers copy; \
        STIR(x); \
        copy = *(qualifier struct registers *)device; \
        copy.word[0] = 0; \
        return STIR(x); \
    }
DEFINE(first, const)
DEFINE(second, const)
DEFINE(acknowledge, volatile)
DEFINE(third, const)
#endif
