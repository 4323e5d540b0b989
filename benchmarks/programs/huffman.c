/* Canonical Huffman coding.
 *
 * Builds a code for each block of skewed random bytes with a binary heap, packs
 * the block into bits, and unpacks it using only the code lengths.
 *
 * Checks: every block survives the round trip, every code is complete (Kraft's
 * sum is exactly one), and the number of bits written equals the total weight
 * of the tree's inner nodes.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* A block of this size cannot give a code longer than MAX_LENGTH. */
enum { SYMBOLS = 256, NODES = 2 * SYMBOLS, BLOCK = 16384, BLOCKS = 80, MAX_LENGTH = 24 };

typedef struct {
    uint32_t weight;
    int node;
} Entry;

typedef struct {
    Entry entries[SYMBOLS];
    int size;
} Heap;

typedef struct {
    uint32_t word[SYMBOLS];
    uint32_t first_word[MAX_LENGTH + 1];
    uint32_t first_rank[MAX_LENGTH + 1];
    uint32_t count[MAX_LENGTH + 1];
    uint8_t by_rank[SYMBOLS];
} Code;

static uint64_t random_state = 2;

static uint32_t random_below(uint32_t bound) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(random_state >> 33) % bound;
}

static bool lighter(Entry a, Entry b) {
    return a.weight != b.weight ? a.weight < b.weight : a.node < b.node;
}

static void heap_push(Heap *heap, Entry entry) {
    int at = heap->size++;
    while (at > 0 && lighter(entry, heap->entries[(at - 1) / 2])) {
        heap->entries[at] = heap->entries[(at - 1) / 2];
        at = (at - 1) / 2;
    }
    heap->entries[at] = entry;
}

static Entry heap_pop(Heap *heap) {
    Entry top = heap->entries[0], moved = heap->entries[--heap->size];
    int at = 0;
    for (int child = 1; child < heap->size; child = 2 * at + 1) {
        if (child + 1 < heap->size && lighter(heap->entries[child + 1], heap->entries[child]))
            child++;
        if (!lighter(heap->entries[child], moved)) break;
        heap->entries[at] = heap->entries[child];
        at = child;
    }
    heap->entries[at] = moved;
    return top;
}

/* Returns the size in bits that the block will have. */
static size_t choose_lengths(const uint8_t *block, uint8_t *lengths) {
    uint32_t frequency[SYMBOLS] = {0};
    int parent[NODES] = {0};
    Heap heap = {.size = 0};
    for (int i = 0; i < BLOCK; i++) frequency[block[i]]++;
    for (int symbol = 0; symbol < SYMBOLS; symbol++)
        if (frequency[symbol]) heap_push(&heap, (Entry){frequency[symbol], symbol});

    size_t bits = 0;
    for (int node = SYMBOLS; heap.size > 1; node++) {
        Entry left = heap_pop(&heap);
        Entry right = heap_pop(&heap);
        parent[left.node] = parent[right.node] = node;
        heap_push(&heap, (Entry){left.weight + right.weight, node});
        bits += left.weight + right.weight;
    }
    for (int symbol = 0; symbol < SYMBOLS; symbol++) {
        lengths[symbol] = 0;
        for (int node = parent[symbol]; node; node = parent[node]) lengths[symbol]++;
    }
    return bits;
}

/* Returns whether the lengths describe a complete code. */
static bool build_code(Code *code, const uint8_t *lengths) {
    uint32_t word = 0, rank = 0;
    memset(code, 0, sizeof *code);
    for (int length = 1; length <= MAX_LENGTH; length++) {
        word <<= 1;
        code->first_word[length] = word;
        code->first_rank[length] = rank;
        for (int symbol = 0; symbol < SYMBOLS; symbol++) {
            if (lengths[symbol] != length) continue;
            code->word[symbol] = word++;
            code->by_rank[rank++] = (uint8_t)symbol;
            code->count[length]++;
        }
    }
    return word == 1u << MAX_LENGTH;
}

static size_t encode(const Code *code, const uint8_t *lengths, const uint8_t *block, uint8_t *out) {
    uint64_t pending = 0;
    unsigned held = 0;
    size_t bytes = 0;
    for (int i = 0; i < BLOCK; i++) {
        pending = pending << lengths[block[i]] | code->word[block[i]];
        held += lengths[block[i]];
        while (held >= 8) {
            held -= 8;
            out[bytes++] = (uint8_t)(pending >> held);
        }
    }
    out[bytes] = (uint8_t)(pending << (8 - held));
    return bytes * 8 + held;
}

static bool decode(const Code *code, const uint8_t *packed, size_t bits, uint8_t *out) {
    size_t at = 0;
    for (int i = 0; i < BLOCK; i++) {
        uint32_t word = 0;
        int length = 0;
        do {
            if (at == bits || ++length > MAX_LENGTH) return false;
            word = word << 1 | (packed[at / 8] >> (7 - at % 8) & 1u);
            at++;
        } while (word - code->first_word[length] >= code->count[length]);
        out[i] = code->by_rank[code->first_rank[length] + word - code->first_word[length]];
    }
    return at == bits;
}

static void fill_block(uint8_t *block) {
    uint32_t spread = 16 + random_below(SYMBOLS - 16);
    for (int i = 0; i < BLOCK; i++) {
        uint32_t limit = 1 + random_below(spread);
        block[i] = (uint8_t)(random_below(limit) * 37);
    }
}

static int fail(const char *message) {
    fprintf(stderr, "huffman: %s\n", message);
    return 1;
}

int main(void) {
    static uint8_t block[BLOCK], restored[BLOCK], packed[BLOCK + 1];
    size_t total_bits = 0;
    uint32_t checksum = 0;
    for (int round = 0; round < BLOCKS; round++) {
        uint8_t lengths[SYMBOLS];
        Code code;
        fill_block(block);
        size_t expected_bits = choose_lengths(block, lengths);
        if (!build_code(&code, lengths)) return fail("the code is not complete");
        size_t bits = encode(&code, lengths, block, packed);
        if (bits != expected_bits) return fail("the size differs from the tree's weight");
        if (!decode(&code, packed, bits, restored) || memcmp(block, restored, BLOCK) != 0)
            return fail("a round trip changed a block");
        for (size_t i = 0; i < (bits + 7) / 8; i++) checksum = checksum * 31 + packed[i];
        total_bits += bits;
    }
    printf("blocks %d of %d bytes\n", BLOCKS, BLOCK);
    printf("packed bits %zu\n", total_bits);
    printf("checksum %08x\n", (unsigned)checksum);
    return 0;
}
