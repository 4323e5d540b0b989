/* A program whose time goes into two loops of another file. */
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 1000 };

unsigned mix(unsigned value);
unsigned scramble(unsigned *values, int count);
float total(const float *values, int count);

static unsigned integers[COUNT];
static float floats[COUNT];

int main(int argc, char **argv) {
    int rounds = argc > 1 ? atoi(argv[1]) : 1;
    if (rounds < 0) {
        fprintf(stderr, "%s is negative\n", argv[1]);
        return 2;
    }
    for (int i = 0; i < COUNT; i++) {
        integers[i] = mix(i + argc);
        floats[i] = 1.0f / (integers[i] % 97 + 1);
    }
    unsigned hash = 0;
    double sum = 0;
    for (int round = 0; round < rounds; round++) {
        hash += scramble(integers, COUNT - round % 8);
        sum += total(floats, COUNT - round % 8);
    }
    printf("%08x %a\n", hash, sum);
    return 0;
}
