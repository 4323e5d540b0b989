static inline void swap(int *a, int *b) {
    assert(a && b);
    int kept = *a;
    *a = *b;
    *b = kept;
}
