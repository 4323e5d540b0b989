// Each interrupt handler calls nothing, and returns with its own iretq.
// flags: -mgeneral-regs-only -mno-red-zone
// inspect: first has iretq
// inspect: second has iretq
// inspect: third has iretq
// inspect: first lacks call
// inspect: second lacks call
// inspect: third lacks call
#include "corners.h"

struct frame {
    unsigned long ip, cs, flags, sp, ss;
};
volatile unsigned device[2];

#define DEFINE(name) \
    __attribute__((interrupt)) void name(struct frame *frame) { \
        unsigned x = device[0]; \
        STIR(x); \
        frame->ip += 2; \
        device[1] = STIR(x); \
    }
THREE(DEFINE)
