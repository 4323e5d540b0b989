// Atomic updates and a lock made of fences lose nothing between threads, though a twin uses plain accesses.
#include "corners.h"
step alone, first, second, third;
extern unsigned total, guarded, lock;

#ifdef DRIVER
#include <pthread.h>

static void *work(void *unused) {
    for (unsigned i = 0; i < input; i++)
        FOR_THREE(f)
            f(i);
    return 0;
}

int main(int argc, char **argv) {
    pthread_t thread;
    unsigned n = start(argv);
    note(alone(n));
    CHECK(pthread_create(&thread, 0, work, 0) == 0);
    work(0);
    CHECK(pthread_join(thread, 0) == 0);
    CHECK(note(total) == 6 * n + 1 && guarded == 6 * n);
    return finish();
}
#else
unsigned total, guarded, lock;
int sched_yield(void);

unsigned alone(unsigned x) {
    STIR(x);
    total++;
    return STIR(x);
}

#define DEFINE(name) \
    unsigned name(unsigned x) { \
        STIR(x); \
        __atomic_fetch_add(&total, 1, __ATOMIC_RELAXED); \
        while (__atomic_exchange_n(&lock, 1, __ATOMIC_RELAXED)) \
            sched_yield(); \
        __atomic_thread_fence(__ATOMIC_ACQUIRE); \
        guarded++; \
        __atomic_thread_fence(__ATOMIC_RELEASE); \
        __atomic_store_n(&lock, 0, __ATOMIC_RELAXED); \
        return STIR(x); \
    }
THREE(DEFINE)
#endif
