/* The small programs have no streams to flush, and no handlers to run at exit. */
#include_next <stdlib.h>
#include <unistd.h>

#define exit _exit
