// Each thread has its own copy of each thread-local variable, whatever its access model.
// flags: -fPIC
// shared
#include "corners.h"
step first, second, third;

#ifdef DRIVER
#include <pthread.h>

static void *work(void *unused) {
    unsigned initial = 0;
    FOR_THREE(f) {
        initial++;
        CHECK(note(f(input)) == stirred(initial + stirred(input)));
        CHECK(note(f(0)) == stirred(initial + stirred(input) + stirred(0)));
    }
    return 0;
}

int main(int argc, char **argv) {
    pthread_t thread;
    unsigned n = start(argv);
    work(0);
    if (n != 3)
        CHECK(pthread_create(&thread, 0, work, 0) == 0 && pthread_join(thread, 0) == 0);
    return finish();
}
#else
_Thread_local unsigned global = 1;
static _Thread_local unsigned local = 2;
__attribute__((tls_model("initial-exec"))) _Thread_local unsigned fixed = 3;

#define DEFINE(name, counter) \
    unsigned name(unsigned x) { \
        STIR(x); \
        x = counter += x; \
        return STIR(x); \
    }
DEFINE(first, global)
DEFINE(second, local)
DEFINE(third, fixed)
#endif
