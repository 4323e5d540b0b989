// What a driver for Arm or RISC-V needs in place of a C library, by way of Linux's system calls.
int main(int argc, char **argv);

#if defined(__arm__)
#define ENTER "mov r0, sp\n bl enter"
#define SYSTEM_CALL "push {r7, lr}\n mov r7, r3\n svc 0\n pop {r7, pc}"
enum { WRITE = 4, EXIT = 1 };
#elif defined(__aarch64__)
#define ENTER "mov x0, sp\n bl enter"
#define SYSTEM_CALL "mov x8, x3\n svc 0\n ret"
enum { WRITE = 64, EXIT = 93 };
#else
#define ENTER "mv a0, sp\n call enter"
#define SYSTEM_CALL "mv a7, a3\n ecall\n ret"
enum { WRITE = 64, EXIT = 93 };
#endif

__attribute__((naked)) static long system_call(long a, long b, long c, long number) {
    __asm__(SYSTEM_CALL);
}

static long write(int file, const void *bytes, size_t size) {
    return system_call(file, (long)bytes, size, WRITE);
}

__attribute__((noreturn)) static void _exit(int status) {
    for (;;)
        system_call(status, 0, 0, EXIT);
}

void enter(long *stack) {
    _exit(main(stack[0], (char **)(stack + 1)));
}

__attribute__((naked)) void _start(void) {
    __asm__(ENTER);
}

// These are weak, so that a program can bring its own.
#define WEAK __attribute__((weak))

WEAK void *memmove(void *to, const void *from, size_t size) {
    for (size_t i = 0; i < size; i++) {
        size_t at = (uintptr_t)to < (uintptr_t)from ? i : size - 1 - i;
        ((volatile char *)to)[at] = ((const char *)from)[at];
    }
    return to;
}

WEAK void *memcpy(void *to, const void *from, size_t size) {
    return memmove(to, from, size);
}

WEAK void *memset(void *to, int byte, size_t size) {
    while (size--)
        ((volatile char *)to)[size] = byte;
    return to;
}

WEAK int memcmp(const void *left, const void *right, size_t size) {
    for (const unsigned char *a = left, *b = right; size--; a++, b++)
        if (*a != *b)
            return *a - *b;
    return 0;
}

#ifdef __arm__
#define AEABI(alignment) \
    WEAK void __aeabi_memcpy##alignment(void *to, const void *from, size_t size) { memcpy(to, from, size); } \
    WEAK void __aeabi_memmove##alignment(void *to, const void *from, size_t size) { memmove(to, from, size); } \
    WEAK void __aeabi_memset##alignment(void *to, size_t size, int byte) { memset(to, byte, size); } \
    WEAK void __aeabi_memclr##alignment(void *to, size_t size) { memset(to, 0, size); }
AEABI()
AEABI(4)
AEABI(8)
#endif
