// Each RISC-V interrupt handler calls nothing, and returns with the instruction for its own mode.
// target: riscv32-unknown-elf
// flags: -mno-outline
// inspect: first has mret
// inspect: second has mret
// inspect: third has mret
// inspect: supervisor has sret
// inspect: first lacks R_RISCV_CALL
// inspect: second lacks R_RISCV_CALL
// inspect: third lacks R_RISCV_CALL
// inspect: supervisor lacks R_RISCV_CALL
#include "corners.h"

#define DEVICE ((volatile unsigned *)0x10001000)

#define HANDLER(name, mode) \
    __attribute__((interrupt(mode))) void name(void) { \
        unsigned x = DEVICE[0]; \
        STIR(x); \
        DEVICE[1] = STIR(x); \
    }
#define DEFINE(name) HANDLER(name, "machine")
THREE(DEFINE)
HANDLER(supervisor, "supervisor")
