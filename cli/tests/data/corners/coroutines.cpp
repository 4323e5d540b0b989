// A coroutine keeps its locals while it is suspended, and destroys them when it is destroyed early.
// flags: -std=c++20
#include "corners.h"
#include <coroutine>
struct Generator {
    struct promise_type {
        unsigned value;
        Generator get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
        std::suspend_always initial_suspend() { return {}; }
        std::suspend_always final_suspend() noexcept { return {}; }
        std::suspend_always yield_value(unsigned x) { return value = x, std::suspend_always{}; }
        void return_void() {}
        void unhandled_exception() {}
    };
    std::coroutine_handle<promise_type> handle;
};
Generator first(unsigned), second(unsigned), third(unsigned);
extern int alive;

#ifdef DRIVER
int main(int, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f) {
        auto handle = f(n).handle;
        for (unsigned i = 0, x = n; i < n; i++) {
            handle.resume();
            CHECK(note(handle.promise().value) == (x = stirred(x)));
        }
        CHECK(alive == (n > 0));
        handle.destroy();
        CHECK(alive == 0);
    }
    return finish();
}
#else
int alive;
struct Local {
    Local() { alive++; }
    ~Local() { alive--; }
};

#define DEFINE(name) \
    Generator name(unsigned x) { \
        for (Local local;;) \
            co_yield STIR(x); \
    }
THREE(DEFINE)
#endif
