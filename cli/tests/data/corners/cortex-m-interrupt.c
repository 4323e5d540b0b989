// Each Cortex-M interrupt handler realigns the stack itself, and calls no other handler.
// target: thumbv7em-none-eabi
// inspect: first has bfc|bic
// inspect: second has bfc|bic
// inspect: third has bfc|bic
// inspect: first lacks R_ARM_THM_(CALL|JUMP24)[[:space:]]+(second|third|outlined_ir|\.L)
// inspect: second lacks R_ARM_THM_(CALL|JUMP24)[[:space:]]+(first|third|outlined_ir|\.L)
// inspect: third lacks R_ARM_THM_(CALL|JUMP24)[[:space:]]+(first|second|outlined_ir|\.L)
#include "corners.h"

#define DEVICE ((volatile unsigned *)0x40001000)
void wake(unsigned event);

#define DEFINE(name) \
    __attribute__((interrupt)) void name(void) { \
        unsigned x = DEVICE[0]; \
        wake(STIR(x)); \
        DEVICE[1] = STIR(x); \
    }
THREE(DEFINE)
