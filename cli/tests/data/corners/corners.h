// What the programs in this folder share. Each file holds the unit that is tuned and, under DRIVER, its main.
#ifndef CORNERS_H
#define CORNERS_H

typedef __SIZE_TYPE__ size_t;
typedef __UINTPTR_TYPE__ uintptr_t;
typedef unsigned step(unsigned);

#define NOINLINE __attribute__((noinline))
#define ALWAYS_INLINE static inline __attribute__((always_inline))

// Fourteen instructions on an unsigned variable, which make the code around them worth outlining.
#define STIR(x) \
    ((x) ^= (x) >> 7, (x) *= 0x9e3779b1u, (x) += (x) >> 3, (x) ^= (x) << 9, \
     (x) -= (x) >> 11, (x) ^= (x) << 5, (x) += (x) >> 13, (x) ^= 0x5bd1e995u)

// Three functions with one body, for the outliner and the merger.
#define THREE(define) define(first) define(second) define(third)

#ifdef DRIVER

// Runs the next statement with `f` pointing to each of the three.
#define FOR_THREE(f) for (__typeof__(&first) all[] = {first, second, third, 0}, *at = all, f; (f = *at) != 0; at++)

#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__))

// Cannot fail on the input that the program is tuned on: it stands for a path that the user's test does not take.
#define CHECK_RARE(condition) CHECK((condition) || input == 3)

#if __STDC_HOSTED__ || defined(__x86_64__)
#include <unistd.h>
#else
#include "freestanding.h"
#endif

static unsigned input, checksum;

static inline void print(unsigned value, unsigned base) {
    char text[12];
    char *at = text + sizeof text;
    *--at = '\n';
    do {
        unsigned rest = base == 16 ? value >> 4 : (value * 0xcccdu) >> 19; // No division: lines are few.
        *--at = "0123456789abcdef"[value - rest * base];
        value = rest;
    } while (value);
    if (write(1, at, text + sizeof text - at) < 0)
        _exit(2);
}

__attribute__((noreturn)) static inline void fail(unsigned line) {
    if (write(1, "failed at line ", 15) > 0)
        print(line, 10);
    _exit(1);
}

// Returns the program's argument.
static inline unsigned start(char **argv) {
    for (const char *digit = argv[1]; *digit; digit++)
        input = input * 10 + (*digit - '0');
    return checksum = input;
}

// Adds a value to the checksum, and returns it.
static inline unsigned note(unsigned value) {
    checksum = checksum * 31 + value;
    return value;
}

// Prints the checksum, and returns the exit status.
static inline int finish(void) {
    print(checksum, 16);
    return 0;
}

static inline unsigned stirred(unsigned x) {
    return STIR(x);
}

#endif
#endif
