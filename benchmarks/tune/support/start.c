/* Start-up code for Cortex-M and RISC-V. Under qemu-user, Linux's system calls stand in for a board. */
#include <stddef.h>
#include <unistd.h>

int main(int argc, char **argv);

#ifdef __arm__
enum { EXIT = 1, WRITE = 4 };
#define REGISTER(arm, riscv) __asm__(arm)
#define TRAP "svc 0"
#else
enum { EXIT = 93, WRITE = 64 };
#define REGISTER(arm, riscv) __asm__(riscv)
#define TRAP "ecall"
#endif

static long system_call(long number, long first, long second, long third) {
    register long a REGISTER("r0", "a0") = first;
    register long b REGISTER("r1", "a1") = second;
    register long c REGISTER("r2", "a2") = third;
    register long n REGISTER("r7", "a7") = number;
    __asm__ volatile(TRAP : "+r"(a) : "r"(b), "r"(c), "r"(n) : "memory");
    return a;
}

ssize_t write(int file, const void *data, size_t size) {
    return system_call(WRITE, file, (long)data, size);
}

void _exit(int status) {
    for (;;) system_call(EXIT, status, 0, 0);
}

/* For newlib's malloc. GCC's link-time optimiser does not see that call. */
__attribute__((used)) void *_sbrk(ptrdiff_t more) {
    static _Alignas(8) char heap[16 << 20];
    static size_t taken;
    if (taken + more > sizeof heap) return (void *)-1;
    taken += more;
    return heap + taken - more;
}

/* Linux leaves argc on top of the stack, and argv after it. */
__attribute__((used)) void begin(long *stack) {
    _exit(main(stack[0], (char **)stack + 1));
}

/* On RISC-V, the thread's own variables get 16 bytes of the stack. */
__attribute__((naked, used)) void _start(void) {
#ifdef __arm__
    __asm__("mov r0, sp\n"
            "bl begin");
#else
    __asm__(".option push\n"
            ".option norelax\n"
            "la gp, __global_pointer$\n"
            ".option pop\n"
            "mv a0, sp\n"
            "addi sp, sp, -16\n"
            "mv tp, sp\n"
            "call begin");
#endif
}
