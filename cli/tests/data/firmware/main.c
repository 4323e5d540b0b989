/* Logs made-up readings, reads its own frames back, and exits with 0 if they hold what was sent. */
#include "logger.h"

enum { FRAMES = 40, READINGS = 12 };

static uint32_t seed = 1;
static struct filter filter;
static int16_t sent[READINGS];
static uint8_t payload[MAX_FRAME], frame[MAX_FRAME];

static uint32_t random_bits(int count) {
    seed = seed * 1664525 + 1013904223;
    return seed >> (32 - count);
}

static int16_t read_sensor(int time) {
    int16_t wave = time & 64 ? 64 - (time & 63) : time & 63;
    return wave * 30 + random_bits(4) + (random_bits(4) == 0 ? 5000 : 0);
}

static void print(const char *label, uint32_t number) {
    char line[32];
    size_t length = 0;
    for (; label[length]; length++) line[length] = label[length];
    for (int shift = 28; shift >= 0; shift -= 4) line[length++] = "0123456789abcdef"[number >> shift & 15];
    line[length++] = '\n';
    board_write(line, length);
}

static size_t send(int time) {
    size_t length = 0;
    for (int i = 0; i < READINGS; i++) {
        sent[i] = filter_add(&filter, read_sensor(time + i));
        length += varint_put(payload + length, sent[i] - (i ? sent[i - 1] : 0));
    }
    return frame_encode(frame, payload, length);
}

static int is_received(size_t frame_length) {
    int length = frame_decode(payload, frame, frame_length), at = 0;
    int32_t level = 0, change;
    for (int i = 0; i < READINGS && length >= 0; i++) {
        size_t taken = varint_get(payload + at, length - at, &change);
        if (taken == 0 || (level += change) != sent[i]) return 0;
        at += taken;
    }
    return at == length;
}

int main(void) {
    uint32_t bytes = 0, sum = 0, wrong = 0;
    filter_reset(&filter);
    for (int i = 0; i < FRAMES; i++) {
        size_t length = send(i * READINGS);
        bytes += length;
        sum = sum * 31 + sent[READINGS - 1];
        wrong += !is_received(length);
        frame[1 + random_bits(3)] ^= 1 << random_bits(3);
        wrong += is_received(length);
    }
    print("bytes ", bytes);
    print("sum   ", sum);
    return wrong != 0;
}
