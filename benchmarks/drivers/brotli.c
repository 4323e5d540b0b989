/* Brotli: the one-pass and two-pass encoders, the hashed ones, and the optimal parser. */
#include "brotli/decode.h"
#include "brotli/encode.h"
#include "driver.h"

static size_t pack(const byte *in, size_t size, byte *out, size_t capacity, int level) {
    return BrotliEncoderCompress(level, 18, BROTLI_MODE_GENERIC, size, in, &capacity, out) ? capacity : 0;
}

static size_t unpack(const byte *in, size_t size, byte *out, size_t capacity, int level) {
    return BrotliDecoderDecompress(size, in, &capacity, out) == BROTLI_DECODER_RESULT_SUCCESS ? capacity : 0;
}

int main(void) {
    round_trip("brotli", pack, unpack, 0, 600000);
    round_trip("brotli", pack, unpack, 1, 600000);
    round_trip("brotli", pack, unpack, 4, 300000);
    round_trip("brotli", pack, unpack, 7, 160000);
    round_trip("brotli", pack, unpack, 11, 30000);
    return 0;
}
