/* Base64 encoding with line wrapping, and strict decoding.
 *
 * Encodes random messages of random lengths and decodes them again.
 *
 * Checks: the test vectors of RFC 4648, round trips, agreement with an encoder
 * that works one bit at a time, and the rejection of malformed texts.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { MESSAGES = 6000, MAX_BYTES = 2048, MAX_TEXT = 2 * MAX_BYTES, LINE = 76 };
enum { INVALID = 64, PADDING, NEWLINE };

static const char ALPHABET[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
static uint8_t digit_values[256];

static uint64_t random_state = 8;

static uint32_t random_below(uint32_t bound) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(random_state >> 33) % bound;
}

static void build_digit_values(void) {
    memset(digit_values, INVALID, sizeof digit_values);
    for (uint8_t i = 0; i < 64; i++) digit_values[(unsigned char)ALPHABET[i]] = i;
    digit_values['='] = PADDING;
    digit_values['\n'] = NEWLINE;
}

static int encode(const uint8_t *in, int size, char *out) {
    int length = 0, column = 0;
    for (int at = 0; at < size; at += 3, column += 4) {
        int left = size - at;
        uint32_t group = (uint32_t)in[at] << 16;
        if (left > 1) group |= (uint32_t)in[at + 1] << 8;
        if (left > 2) group |= in[at + 2];
        if (column == LINE) {
            out[length++] = '\n';
            column = 0;
        }
        out[length++] = ALPHABET[group >> 18];
        out[length++] = ALPHABET[group >> 12 & 63];
        out[length++] = left > 1 ? ALPHABET[group >> 6 & 63] : '=';
        out[length++] = left > 2 ? ALPHABET[group & 63] : '=';
    }
    out[length] = '\0';
    return length;
}

static void encode_by_bits(const uint8_t *in, int size, char *out) {
    int digits = 0;
    for (int bit = 0; bit < size * 8; digits++) {
        int value = 0;
        for (int i = 0; i < 6; i++, bit++)
            value = value * 2 + (bit < size * 8 && (in[bit / 8] & 0x80 >> bit % 8));
        if (digits && digits % LINE == 0) *out++ = '\n';
        *out++ = ALPHABET[value];
    }
    for (; digits % 4; digits++) *out++ = '=';
    *out = '\0';
}

/* Returns the number of bytes, or -1 if the text is malformed. */
static int decode(const char *text, uint8_t *out) {
    uint32_t group = 0;
    int size = 0, digits = 0, padding = 0;
    for (; *text; text++) {
        uint8_t value = digit_values[(unsigned char)*text];
        if (value == NEWLINE) continue;
        if (value == PADDING) {
            if (digits < 2) return -1;
            padding++;
            value = 0;
        } else if (value == INVALID || padding) {
            return -1;
        }
        group = group << 6 | value;
        if (++digits < 4) continue;
        if (group & ((1u << 8 * padding) - 1)) return -1;
        for (int i = 0; i < 3 - padding; i++) out[size++] = (uint8_t)(group >> (16 - 8 * i));
        group = 0;
        digits = 0;
    }
    return digits ? -1 : size;
}

static int fail(const char *message) {
    fprintf(stderr, "base64: %s\n", message);
    return 1;
}

int main(void) {
    static const char *const prefixes_of_foobar[] = {
        "", "Zg==", "Zm8=", "Zm9v", "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy",
    };
    static const char *const malformed[] = {"Z", "Zg=", "Z===", "Zh==", "Zg==Zg==", "Zm9*", "Zg=v"};
    static uint8_t message[MAX_BYTES], restored[MAX_BYTES];
    static char text[MAX_TEXT], reference[MAX_TEXT];
    build_digit_values();
    for (int size = 0; size <= 6; size++) {
        encode((const uint8_t *)"foobar", size, text);
        if (strcmp(text, prefixes_of_foobar[size]) != 0) return fail("a test vector is wrong");
    }
    for (size_t i = 0; i < sizeof malformed / sizeof *malformed; i++)
        if (decode(malformed[i], restored) >= 0) return fail("a malformed text was accepted");

    long bytes = 0, characters = 0;
    uint32_t checksum = 0;
    for (int round = 0; round < MESSAGES; round++) {
        int size = (int)random_below(MAX_BYTES + 1);
        for (int i = 0; i < size; i++) message[i] = (uint8_t)random_below(256);
        int length = encode(message, size, text);
        if (decode(text, restored) != size || memcmp(message, restored, (size_t)size) != 0)
            return fail("a round trip changed a message");
        if (round % 32 == 0) {
            encode_by_bits(message, size, reference);
            if (strcmp(text, reference) != 0) return fail("the two encoders disagree");
        }
        for (int i = 0; i < length; i += 7) checksum = checksum * 31 + (unsigned char)text[i];
        bytes += size;
        characters += length;
    }
    printf("messages %d, bytes %ld, characters %ld\n", MESSAGES, bytes, characters);
    printf("checksum %08x\n", (unsigned)checksum);
    return 0;
}
