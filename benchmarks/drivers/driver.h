/* What the drivers share: checks, made-up data, and a round trip for compressors.
 *
 * A driver exercises one library of libs-v0, checks what it gets back, and prints
 * a digest of it. Its output must equal the .out file beside it.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                    \
    do {                                                    \
        if (!(condition)) {                                 \
            printf("FAIL: %s\n", #condition);               \
            exit(1);                                        \
        }                                                   \
    } while (0)

typedef unsigned char byte;

static inline uint32_t next_random(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 33);
}

/* FNV-1a. */
static inline uint32_t digest(const void *data, size_t size) {
    uint32_t hash = 2166136261u;
    for (size_t i = 0; i < size; i++) hash = (hash ^ ((const byte *)data)[i]) * 16777619u;
    return hash;
}

static inline byte *allocate(size_t size) {
    byte *memory = calloc(size, 1);
    CHECK(memory != NULL);
    return memory;
}

/* Prose broken up by noise, runs and distant repeats, so that a compressor needs each kind of token. */
static inline byte *make_data(size_t size) {
    static const char *const words[] = {
        "the ", "of ", "and ", "river ", "stone ", "carries ", "under ", "a ", "bridge ", "morning ",
        "slowly ", "with ", "lantern ", "market ", "north, ", "again.\n", "harbour ", "counts ", "seven ",
        "windows ", "before ", "winter ", "caf\xc3\xa9 ", "information ", "between ", "The ", "1984 ",
    };
    enum { WORDS = sizeof words / sizeof *words, LONGEST_PIECE = 300 };
    byte *data = allocate(size + LONGEST_PIECE);
    size_t at = 0;
    while (at < size) {
        uint32_t kind = next_random() % 200;
        size_t length = 1 + next_random() % LONGEST_PIECE;
        if (kind == 0) {
            for (size_t i = 0; i < length; i++) data[at + i] = (byte)next_random();
        } else if (kind == 1) {
            memset(data + at, (byte)next_random(), length);
        } else if (kind < 4 && at > length) {
            memcpy(data + at, data + next_random() % (at - length), length);
        } else {
            const char *word = words[next_random() % WORDS];
            length = strlen(word);
            memcpy(data + at, word, length);
        }
        at += length;
    }
    return data;
}

/* Turns `in` into `out` and returns the length, or 0 if it cannot. Both directions get the same `level`. */
typedef size_t Codec(const byte *in, size_t size, byte *out, size_t capacity, int level);

/* The data must shrink and come back unchanged, and half of the stream must not pass for all of it. */
static inline void round_trip(const char *name, Codec *pack, Codec *unpack, int level, size_t size) {
    byte *data = make_data(size), *packed = allocate(2 * size), *restored = allocate(size);
    size_t length = pack(data, size, packed, 2 * size, level);
    CHECK(length > 0 && length < size);
    CHECK(unpack(packed, length, restored, size, level) == size);
    CHECK(memcmp(data, restored, size) == 0);
    CHECK(unpack(packed, length / 2, restored, size, level) != size);
    printf("%s %d: %zu -> %zu, %08x\n", name, level, size, length, (unsigned)digest(packed, length));
    free(data);
    free(packed);
    free(restored);
}
