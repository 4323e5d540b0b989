/* LZ77 compression with hash chains.
 *
 * Compresses blocks of made-up prose. Each group of eight tokens starts with a
 * byte of flags; a token is a literal byte, or two bytes that hold a 12-bit
 * distance and a 4-bit length.
 *
 * Checks: every block shrinks and survives the round trip, sampled matches are
 * as long as those an exhaustive search finds, and a hand-written stream with
 * an overlapping copy expands to its known text.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { BLOCK = 32768, BLOCKS = 50, WORDS = 400, MAX_WORD = 10 };
enum { WINDOW = 4096, MIN_MATCH = 3, MAX_MATCH = 18, HASH_BITS = 12, SAMPLE_EVERY = 256 };

typedef struct {
    int length, distance;
} Match;

typedef struct {
    int newest[1 << HASH_BITS];
    int older[WINDOW];
    int literals, matches, missed;
} Compressor;

static uint64_t random_state = 7;

static uint32_t random_below(uint32_t bound) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(random_state >> 33) % bound;
}

static uint32_t hash_at(const uint8_t *p) {
    uint32_t triple = (uint32_t)p[0] << 16 | (uint32_t)p[1] << 8 | p[2];
    return triple * 2654435761u >> (32 - HASH_BITS);
}

static void remember(Compressor *c, const uint8_t *in, int at) {
    if (at + MIN_MATCH > BLOCK) return;
    uint32_t hash = hash_at(in + at);
    c->older[at % WINDOW] = c->newest[hash];
    c->newest[hash] = at;
}

static Match better_match(Match best, const uint8_t *in, int from, int at) {
    int limit = BLOCK - at < MAX_MATCH ? BLOCK - at : MAX_MATCH;
    int length = 0;
    while (length < limit && in[from + length] == in[at + length]) length++;
    return length >= MIN_MATCH && length > best.length ? (Match){length, at - from} : best;
}

static Match find_match(const Compressor *c, const uint8_t *in, int at) {
    Match best = {0, 0};
    if (at + MIN_MATCH > BLOCK) return best;
    int from = c->newest[hash_at(in + at)];
    for (; from >= 0 && at - from < WINDOW; from = c->older[from % WINDOW])
        best = better_match(best, in, from, at);
    return best;
}

static Match find_match_slowly(const uint8_t *in, int at) {
    Match best = {0, 0};
    for (int from = at - 1; from >= 0 && at - from < WINDOW; from--)
        if (in[from] == in[at]) best = better_match(best, in, from, at);
    return best;
}

static int compress(Compressor *c, const uint8_t *in, uint8_t *out) {
    for (int i = 0; i < 1 << HASH_BITS; i++) c->newest[i] = -1;
    int size = 0, flags_at = 0;
    for (int at = 0, token = 0; at < BLOCK; token++) {
        if (token % 8 == 0) {
            flags_at = size++;
            out[flags_at] = 0;
        }
        Match match = find_match(c, in, at);
        if (token % SAMPLE_EVERY == 0 && match.length != find_match_slowly(in, at).length)
            c->missed++;
        if (match.length) {
            out[flags_at] |= (uint8_t)(1 << token % 8);
            out[size++] = (uint8_t)(match.distance >> 4);
            out[size++] = (uint8_t)(match.distance << 4 | (match.length - MIN_MATCH));
            c->matches++;
        } else {
            out[size++] = in[at];
            c->literals++;
        }
        for (int n = match.length ? match.length : 1; n > 0; n--) remember(c, in, at++);
    }
    return size;
}

/* Returns the expanded size, or -1 if the stream is damaged. */
static int expand(const uint8_t *in, int size, uint8_t *out) {
    int length = 0;
    for (int at = 0; at < size;) {
        unsigned flags = in[at++];
        for (int token = 0; token < 8 && at < size; token++, flags >>= 1) {
            if (!(flags & 1)) {
                if (length == BLOCK) return -1;
                out[length++] = in[at++];
                continue;
            }
            if (at + 2 > size) return -1;
            int distance = in[at] << 4 | in[at + 1] >> 4;
            int count = (in[at + 1] & 15) + MIN_MATCH;
            at += 2;
            if (distance == 0 || distance > length || length + count > BLOCK) return -1;
            for (; count > 0; count--, length++) out[length] = out[length - distance];
        }
    }
    return length;
}

static void invent_words(char words[][MAX_WORD + 1]) {
    for (int w = 0; w < WORDS; w++) {
        uint32_t length = 2 + random_below(MAX_WORD - 1);
        for (uint32_t i = 0; i < length; i++)
            words[w][i] = i % 2 ? "aeiou"[random_below(5)] : "bcdfghklmnprst"[random_below(14)];
        words[w][length] = '\0';
    }
}

static void fill_block(uint8_t *block, char words[][MAX_WORD + 1]) {
    for (int at = 0; at < BLOCK;) {
        const char *word = words[random_below(1 + random_below(WORDS))];
        while (*word && at < BLOCK) block[at++] = (uint8_t)*word++;
        if (at < BLOCK) block[at++] = random_below(12) ? ' ' : '\n';
    }
}

static int fail(const char *message) {
    fprintf(stderr, "lz77: %s\n", message);
    return 1;
}

int main(void) {
    static const uint8_t known[] = {0x04, 'a', 'b', 0x00, 0x22, '!'};
    static uint8_t block[BLOCK], restored[BLOCK], packed[BLOCK + BLOCK / 8];
    static char words[WORDS][MAX_WORD + 1];
    static Compressor compressor;
    if (expand(known, sizeof known, restored) != 8 || memcmp(restored, "abababa!", 8) != 0)
        return fail("the known stream expanded wrongly");

    int total = 0;
    uint32_t checksum = 0;
    invent_words(words);
    for (int round = 0; round < BLOCKS; round++) {
        fill_block(block, words);
        int size = compress(&compressor, block, packed);
        if (size >= BLOCK) return fail("a block did not shrink");
        if (expand(packed, size, restored) != BLOCK || memcmp(block, restored, BLOCK) != 0)
            return fail("a round trip changed a block");
        for (int i = 0; i < size; i++) checksum = checksum * 31 + packed[i];
        total += size;
    }
    if (compressor.missed) return fail("the hash chains missed a longest match");
    printf("bytes %d, compressed %d\n", BLOCKS * BLOCK, total);
    printf("literals %d, matches %d\n", compressor.literals, compressor.matches);
    printf("checksum %08x\n", (unsigned)checksum);
    return 0;
}
