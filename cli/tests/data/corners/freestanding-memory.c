// A firmware's own memset and memcpy do not become calls to themselves.
// target: thumbv7em-none-eabi
// inspect: memset lacks R_ARM_THM_(CALL|JUMP24)[[:space:]]+(__aeabi_)?mem
// inspect: memcpy lacks R_ARM_THM_(CALL|JUMP24)[[:space:]]+(__aeabi_)?mem
#include "corners.h"
struct page {
    char bytes[300];
};
void recycle(struct page *to, struct page *from);

#ifdef DRIVER
int main(int argc, char **argv) {
    static struct page to, from;
    unsigned n = start(argv);
    from.bytes[n & 255] = 7;
    recycle(&to, &from);
    CHECK(note(to.bytes[n & 255]) == 7 && from.bytes[n & 255] == 0);
    return finish();
}
#else
void *memset(void *to, int byte, size_t size) {
    for (size_t i = 0; i < size; i++)
        ((char *)to)[i] = byte;
    return to;
}

void *memcpy(void *restrict to, const void *restrict from, size_t size) {
    for (size_t i = 0; i < size; i++)
        ((char *)to)[i] = ((const char *)from)[i];
    return to;
}

void recycle(struct page *to, struct page *from) {
    *to = *from;
    __builtin_memset(from, 0, sizeof *from);
}
#endif
