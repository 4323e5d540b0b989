// Code outside a section of start-up code, which a pragma names, still runs after that section has been wiped.
#include "corners.h"
step first, second, third, set_up, probe_devices;

#ifdef DRIVER
#include <sys/mman.h>
extern char __start_startup[], __stop_startup[];

int main(int argc, char **argv) {
    unsigned n = start(argv), expected = set_up(n);
    char *page = (char *)((uintptr_t)__start_startup & -4096);
    CHECK(probe_devices(n) == expected);
    CHECK((char *)set_up >= __start_startup && (char *)set_up < __stop_startup);
    CHECK(mprotect(page, __stop_startup - page, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
    if (n != 3)
        __builtin_memset(__start_startup, 0xcc, __stop_startup - __start_startup);
    FOR_THREE(f)
        CHECK(note(f(n)) == expected);
    return finish();
}
#else
#define DEFINE(name) \
    unsigned name(unsigned x) { \
        STIR(x); \
        return STIR(x); \
    }
#pragma clang section text = "startup"
DEFINE(set_up)
DEFINE(probe_devices)
#pragma clang section text = ""
THREE(DEFINE)
#endif
