unsigned mix(unsigned value) { return value * 2654435761u >> 7; }

__attribute__((noinline)) unsigned scramble(unsigned *values, int count) {
    unsigned hash = 1;
    for (int i = 0; i < count; i++) values[i] = hash = hash * 31 + (values[i] ^ hash >> 3);
    return hash;
}

/* The sum depends on its order. */
__attribute__((noinline)) float total(const float *values, int count) {
    float sum = 0;
    for (int i = 0; i < count; i++) sum += values[i];
    return sum;
}
