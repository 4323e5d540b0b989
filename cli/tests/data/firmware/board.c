/* Under qemu-user, Linux's system calls stand in for a board. With a C library, that does. */
#include "logger.h"

#if __STDC_HOSTED__
#include <unistd.h>

void board_write(const char *text, size_t length) {
    if (write(1, text, length) < 0) _exit(2);
}
#else
#ifdef __arm__
enum { EXIT = 1, WRITE = 4 };
#define REGISTER(arm, riscv) __asm__(arm)
#define TRAP "svc 0"
#else
enum { EXIT = 93, WRITE = 64 };
#define REGISTER(arm, riscv) __asm__(riscv)
#define TRAP "ecall"
#endif

int main(void);

__attribute__((noinline)) static void system_call(long number, long first, long second, long third) {
    register long a REGISTER("r0", "a0") = first;
    register long b REGISTER("r1", "a1") = second;
    register long c REGISTER("r2", "a2") = third;
    register long n REGISTER("r7", "a7") = number;
    __asm__ volatile(TRAP : "+r"(a) : "r"(b), "r"(c), "r"(n) : "memory");
}

void board_write(const char *text, size_t length) {
    system_call(WRITE, 1, (long)text, length);
}

void reset(void) {
    for (;;) system_call(EXIT, main(), 0, 0);
}

static void fault(void) {
    for (;;) system_call(EXIT, 3, 0, 0);
}

/* Nothing refers to this table. Only the linker script keeps it. */
__attribute__((section(".vectors"))) void (*const vectors[])(void) = {0, reset, fault, fault};
#endif
