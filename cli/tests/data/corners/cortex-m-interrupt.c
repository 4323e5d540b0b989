// Each Cortex-M interrupt handler realigns the stack itself, and calls no other handler.
// target: thumbv7em-none-eabi
// inspect: first has bfc|bic
// inspect: second has bfc|bic
// inspect: third has bfc|bic
// inspect: first lacks [<[:space:]](second|third|outlined_ir_func_[0-9]+)(>|$)
// inspect: second lacks [<[:space:]](first|third|outlined_ir_func_[0-9]+)(>|$)
// inspect: third lacks [<[:space:]](first|second|outlined_ir_func_[0-9]+)(>|$)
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
