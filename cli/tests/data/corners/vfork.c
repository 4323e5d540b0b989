// The child of vfork never returns from the function that called it, so the parent's frame survives.
#include "corners.h"
#include <sys/wait.h>
#include <unistd.h>
step first, second, third;

#ifdef DRIVER
int main(int argc, char **argv) {
    unsigned n = start(argv);
    FOR_THREE(f)
        CHECK(note(f(n)) == stirred(stirred(n) + 9));
    return finish();
}
#else
#define DEFINE(name) \
    unsigned name(unsigned x) { \
        int status; \
        STIR(x); \
        pid_t child = vfork(); \
        if (child == 0) \
            _exit(9); \
        if (waitpid(child, &status, 0) != child) \
            return 0; \
        x += WEXITSTATUS(status); \
        return STIR(x); \
    }
THREE(DEFINE)
#endif
