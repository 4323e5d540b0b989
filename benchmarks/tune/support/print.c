#include "print.h"

#include <stdarg.h>
#include <unistd.h>

static void put(char letter) {
    if (write(1, &letter, 1) != 1) _exit(1);
}

static void put_number(unsigned long value, unsigned base, int width) {
    unsigned digit = value % base;
    if (value >= base || width > 1) put_number(value / base, base, width - 1);
    put(digit < 10 ? '0' + digit : 'a' - 10 + digit);
}

void tiny_printf(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    for (; *format; format++) {
        if (*format != '%') {
            put(*format);
            continue;
        }
        int width = 0, longs = 0;
        while (*++format <= '9') width = *format - '0';
        for (; *format == 'l' || *format == 'z'; format++) longs++;
        if (*format == 's') {
            for (const char *text = va_arg(arguments, const char *); *text; text++) put(*text);
            continue;
        }
        unsigned long value = longs > 1 ? va_arg(arguments, unsigned long long)
                              : longs   ? va_arg(arguments, unsigned long)
                                        : va_arg(arguments, unsigned);
        if (*format == 'd' && (longs ? (long)value : (int)value) < 0) {
            put('-');
            value = longs ? -value : -(unsigned)value;
        }
        put_number(value, *format == 'x' ? 16 : 10, width);
    }
    va_end(arguments);
}
