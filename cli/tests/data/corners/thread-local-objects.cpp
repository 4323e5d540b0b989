// A thread_local object is constructed on first use in each thread, and destroyed when that thread ends.
#include "corners.h"
step first, second, third;
struct Cache {
    Cache();
    ~Cache();
    unsigned value;
};

#ifdef DRIVER
#include <pthread.h>
static int alive;

Cache::Cache() : value(9) { alive++; }
Cache::~Cache() { alive--; }

static void *work(void *) {
    FOR_THREE(f)
        CHECK(note(f(input)) == stirred(9 + stirred(input)));
    return nullptr;
}

int main(int, char **argv) {
    pthread_t thread;
    unsigned n = start(argv);
    work(nullptr);
    if (n != 3)
        CHECK(pthread_create(&thread, nullptr, work, nullptr) == 0 && pthread_join(thread, nullptr) == 0);
    CHECK(alive == 3);
    return finish();
}
#else
#define DEFINE(name) \
    unsigned name(unsigned x) { \
        thread_local Cache cache; \
        STIR(x); \
        x = cache.value += x; \
        return STIR(x); \
    }
THREE(DEFINE)
#endif
