/* Writes the number of each block to a file, the first time that the block runs. It compiles as C and as C++. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

static char is_reached[1 << 24];
static int file = -1;

/* This runs before the program can change its folder. */
__attribute__((constructor(101))) static void open_file(void) {
    if (file >= 0) return;
    int first = open(".reached", O_WRONLY | O_CREAT | O_APPEND, 0600);
    file = fcntl(first, F_DUPFD, 200);
    close(first);
}

void __optgym_reached(unsigned block) {
    if (block >= sizeof is_reached || is_reached[block]) return;
    int kept = errno;
    open_file();
    is_reached[block] = write(file, &block, sizeof block) > 0;
    errno = kept;
}

#ifdef __cplusplus
}
#endif
