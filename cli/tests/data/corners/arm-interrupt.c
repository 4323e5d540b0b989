// An Arm IRQ handler returns from the exception itself, and never by way of another handler.
// target: armv7a-linux-gnueabihf
// flags: -mthumb -mfloat-abi=soft
// inspect: first has subs[[:space:]]+pc, lr, #(0x)?4
// inspect: second has subs[[:space:]]+pc, lr, #(0x)?4
// inspect: third has subs[[:space:]]+pc, lr, #(0x)?4
// inspect: first lacks R_ARM_THM_(CALL|JUMP24)|[[:space:]]bl[[:space:]]
// inspect: second lacks R_ARM_THM_(CALL|JUMP24)|[[:space:]]bl[[:space:]]
// inspect: third lacks R_ARM_THM_(CALL|JUMP24)|[[:space:]]bl[[:space:]]
#include "corners.h"

#define DEVICE ((volatile unsigned *)0x40001000)

#define DEFINE(name) \
    __attribute__((interrupt("IRQ"))) void name(void) { \
        unsigned x = DEVICE[0]; \
        STIR(x); \
        DEVICE[1] = STIR(x); \
    }
THREE(DEFINE)
