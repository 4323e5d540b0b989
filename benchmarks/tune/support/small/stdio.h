/* As much of stdio.h as the small programs use, without the C library's streams. */
#include <stddef.h>

#include "print.h"

#define printf tiny_printf
#define fprintf(stream, ...) tiny_printf(__VA_ARGS__)
#define fputs(text, stream) tiny_printf("%s", text)
