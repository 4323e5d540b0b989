/* A sensor logger: it filters readings, and sends them in frames with a checksum. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { WINDOW = 5, MAX_PAYLOAD = 48, MAX_FRAME = MAX_PAYLOAD + 5 };

struct filter {
    int16_t window[WINDOW];
    uint8_t next, count;
    int32_t level;
};

void board_write(const char *text, size_t length);

void filter_reset(struct filter *filter);
int16_t filter_add(struct filter *filter, int16_t reading);

size_t varint_put(uint8_t *to, int32_t value);
size_t varint_get(const uint8_t *from, size_t length, int32_t *value);
size_t frame_encode(uint8_t *frame, const uint8_t *payload, size_t length);
/* The payload's length, or -1 for a damaged frame. */
int frame_decode(uint8_t *payload, const uint8_t *frame, size_t length);

#ifdef __cplusplus
}
#endif
