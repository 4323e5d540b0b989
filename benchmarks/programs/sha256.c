/* The SHA-256 hash of FIPS 180-4, with a streaming interface.
 *
 * Derives the constants from the roots of the first primes, as the standard
 * defines them, and hashes a chain of random messages in which each message
 * starts with the digest of the one before.
 *
 * Checks: four published test vectors, and that hashing a message in random
 * pieces gives the same digest as hashing it at once.
 */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { BLOCK = 64, DIGEST = 32, ROUNDS = 64, MESSAGES = 1500, MAX_MESSAGE = 4096 };

typedef struct {
    uint32_t state[8];
    uint8_t pending[BLOCK];
    uint64_t length;
} Hasher;

static uint32_t initial_state[8], round_constants[ROUNDS];

static uint64_t random_state = 9;

static uint32_t random_below(uint32_t bound) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(random_state >> 33) % bound;
}

static bool is_prime(int n) {
    for (int divisor = 2; divisor * divisor <= n; divisor++)
        if (n % divisor == 0) return false;
    return true;
}

static uint32_t fraction_bits(double x) { return (uint32_t)((x - floor(x)) * 4294967296.0); }

static void derive_constants(void) {
    for (int n = 2, found = 0; found < ROUNDS; n++) {
        if (!is_prime(n)) continue;
        if (found < 8) initial_state[found] = fraction_bits(sqrt(n));
        round_constants[found++] = fraction_bits(cbrt(n));
    }
}

static uint32_t rotate(uint32_t x, int n) { return x >> n | x << (32 - n); }

static uint32_t load_big_endian(const uint8_t *p) {
    return (uint32_t)p[0] << 24 | (uint32_t)p[1] << 16 | (uint32_t)p[2] << 8 | p[3];
}

static void compress(uint32_t *state, const uint8_t *block) {
    uint32_t schedule[ROUNDS];
    for (int t = 0; t < 16; t++) schedule[t] = load_big_endian(block + 4 * t);
    for (int t = 16; t < ROUNDS; t++) {
        uint32_t early = schedule[t - 15], late = schedule[t - 2];
        schedule[t] = schedule[t - 16] + (rotate(early, 7) ^ rotate(early, 18) ^ early >> 3) +
                      schedule[t - 7] + (rotate(late, 17) ^ rotate(late, 19) ^ late >> 10);
    }
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
    uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
    for (int t = 0; t < ROUNDS; t++) {
        uint32_t choice = (e & f) ^ (~e & g);
        uint32_t majority = (a & b) ^ (a & c) ^ (b & c);
        uint32_t mixed = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + choice +
                         round_constants[t] + schedule[t];
        uint32_t fresh = mixed + (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + majority;
        h = g;
        g = f;
        f = e;
        e = d + mixed;
        d = c;
        c = b;
        b = a;
        a = fresh;
    }
    const uint32_t result[8] = {a, b, c, d, e, f, g, h};
    for (int i = 0; i < 8; i++) state[i] += result[i];
}

static void start(Hasher *hasher) {
    memcpy(hasher->state, initial_state, sizeof initial_state);
    hasher->length = 0;
}

static void update(Hasher *hasher, const void *data, size_t size) {
    const uint8_t *bytes = data;
    while (size > 0) {
        size_t held = hasher->length % BLOCK;
        size_t taken = size < BLOCK - held ? size : BLOCK - held;
        if (taken == BLOCK) {
            compress(hasher->state, bytes);
        } else {
            memcpy(hasher->pending + held, bytes, taken);
            if (held + taken == BLOCK) compress(hasher->state, hasher->pending);
        }
        hasher->length += taken;
        bytes += taken;
        size -= taken;
    }
}

static void finish(Hasher *hasher, uint8_t *digest) {
    uint8_t padding[BLOCK + 8] = {0x80};
    size_t size = BLOCK - (hasher->length + 8) % BLOCK;
    for (int shift = 56; shift >= 0; shift -= 8)
        padding[size++] = (uint8_t)(hasher->length * 8 >> shift);
    update(hasher, padding, size);
    for (int i = 0; i < DIGEST; i++)
        digest[i] = (uint8_t)(hasher->state[i / 4] >> (24 - i % 4 * 8));
}

static void to_hex(const uint8_t *digest, char *out) {
    for (int i = 0; i < DIGEST; i++) {
        *out++ = "0123456789abcdef"[digest[i] >> 4];
        *out++ = "0123456789abcdef"[digest[i] & 15];
    }
    *out = '\0';
}

static int fail(const char *message) {
    fprintf(stderr, "sha256: %s\n", message);
    return 1;
}

int main(void) {
    static const struct {
        const char *text;
        int repeats;
        const char *digest;
    } vectors[] = {
        {"", 1, "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},
        {"abc", 1, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"},
        {"abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq", 1,
         "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1"},
        {"aaaaaaaaaa", 100000, "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0"},
    };
    Hasher hasher;
    uint8_t digest[DIGEST], pieced[DIGEST], message[DIGEST + MAX_MESSAGE];
    char hex[2 * DIGEST + 1];
    derive_constants();
    for (size_t i = 0; i < sizeof vectors / sizeof *vectors; i++) {
        start(&hasher);
        for (int n = 0; n < vectors[i].repeats; n++)
            update(&hasher, vectors[i].text, strlen(vectors[i].text));
        finish(&hasher, digest);
        to_hex(digest, hex);
        if (strcmp(hex, vectors[i].digest) != 0) return fail("a test vector is wrong");
    }

    size_t bytes = 0;
    for (int round = 0; round < MESSAGES; round++) {
        size_t size = DIGEST + random_below(MAX_MESSAGE);
        memcpy(message, digest, DIGEST);
        for (size_t i = DIGEST; i < size; i++) message[i] = (uint8_t)random_below(256);
        start(&hasher);
        update(&hasher, message, size);
        finish(&hasher, digest);

        start(&hasher);
        for (size_t at = 0, piece; at < size; at += piece) {
            piece = random_below(3 * BLOCK);
            if (piece > size - at) piece = size - at;
            update(&hasher, message + at, piece);
        }
        finish(&hasher, pieced);
        if (memcmp(digest, pieced, DIGEST) != 0) return fail("hashing in pieces changed a digest");
        bytes += size;
    }
    to_hex(digest, hex);
    printf("messages %d, bytes %zu\n", MESSAGES, bytes);
    printf("last digest %s\n", hex);
    return 0;
}
