// With -fexceptions, a cleanup handler runs once, both on return and when the thread exits from a callee.
// flags: -fexceptions
#include "corners.h"
step first, second, third, work;
void release(unsigned *resource);

#ifdef DRIVER
#include <pthread.h>
static unsigned released;

void release(unsigned *resource) {
    released += *resource;
}

unsigned work(unsigned x) {
    if (input != 3)
        pthread_exit(0);
    return x;
}

static void *run(void *f) {
    note(((step *)f)(input));
    return 0;
}

int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f) {
        pthread_t thread;
        released = 0;
        CHECK(pthread_create(&thread, 0, run, f) == 0 && pthread_join(thread, 0) == 0);
        CHECK(note(released) == stirred(n));
    }
    return finish();
}
#else
#define DEFINE(name) \
    unsigned name(unsigned x) { \
        __attribute__((cleanup(release))) unsigned resource = STIR(x); \
        STIR(x); \
        x = work(x); \
        return STIR(x); \
    }
THREE(DEFINE)
#endif
