/* A frame is a payload and its CRC, stuffed so that its only zero is its last byte. */
#include "logger.h"

static uint16_t crc16(const uint8_t *bytes, size_t length) {
    uint16_t crc = 0xffff;
    for (size_t i = 0; i < length; i++) {
        crc ^= bytes[i] << 8;
        for (int bit = 0; bit < 8; bit++) crc = crc & 0x8000 ? crc << 1 ^ 0x1021 : crc << 1;
    }
    return crc;
}

size_t varint_put(uint8_t *to, int32_t value) {
    uint32_t bits = value < 0 ? ~((uint32_t)value << 1) : (uint32_t)value << 1;
    size_t length = 0;
    for (; bits > 0x7f; bits >>= 7) to[length++] = bits | 0x80;
    to[length++] = bits;
    return length;
}

size_t varint_get(const uint8_t *from, size_t length, int32_t *value) {
    uint32_t bits = 0;
    for (size_t i = 0; i < length && i < 5; i++) {
        bits |= (uint32_t)(from[i] & 0x7f) << 7 * i;
        if (from[i] < 0x80) {
            *value = bits & 1 ? ~(bits >> 1) : bits >> 1;
            return i + 1;
        }
    }
    return 0;
}

size_t frame_encode(uint8_t *frame, const uint8_t *payload, size_t length) {
    uint16_t crc = crc16(payload, length);
    size_t mark = 0, end = 1;
    for (size_t i = 0; i < length + 2; i++) {
        uint8_t byte = i < length ? payload[i] : i == length ? crc >> 8 : crc;
        if (byte == 0) {
            frame[mark] = end - mark;
            mark = end++;
        } else {
            frame[end++] = byte;
        }
    }
    frame[mark] = end - mark;
    frame[end] = 0;
    return end + 1;
}

int frame_decode(uint8_t *payload, const uint8_t *frame, size_t length) {
    size_t count = 0, at = 0;
    if (length < 4 || length > MAX_FRAME || frame[length - 1] != 0) return -1;
    while (frame[at] != 0) {
        size_t end = at + frame[at];
        if (end >= length) return -1;
        for (at++; at < end; at++) {
            if (frame[at] == 0) return -1;
            payload[count++] = frame[at];
        }
        if (frame[at] != 0) payload[count++] = 0;
    }
    return count >= 2 && crc16(payload, count) == 0 ? (int)count - 2 : -1;
}
