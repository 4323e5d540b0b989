/* liblzma: the fast and the normal encoder, a filter chain, and each integrity check. */
#include "driver.h"
#include "lzma.h"

static size_t pack(const byte *in, size_t size, byte *out, size_t capacity, int level) {
    lzma_options_lzma options;
    CHECK(!lzma_lzma_preset(&options, level));
    options.dict_size = 1 << 18;
    lzma_options_delta delta = {.type = LZMA_DELTA_TYPE_BYTE, .dist = 2};
    lzma_filter chain[] = {
        {LZMA_FILTER_X86, NULL}, {LZMA_FILTER_DELTA, &delta}, {LZMA_FILTER_LZMA2, &options}, {LZMA_VLI_UNKNOWN, NULL},
    };
    lzma_check check = level == 1 ? LZMA_CHECK_CRC32 : level == 3 ? LZMA_CHECK_SHA256 : LZMA_CHECK_CRC64;
    lzma_stream stream = LZMA_STREAM_INIT;
    CHECK(lzma_stream_encoder(&stream, level == 3 ? chain : chain + 2, check) == LZMA_OK);
    stream.next_in = in;
    stream.avail_in = size;
    stream.next_out = out;
    stream.avail_out = capacity;
    size_t length = lzma_code(&stream, LZMA_FINISH) == LZMA_STREAM_END ? stream.total_out : 0;
    lzma_end(&stream);
    return length;
}

static size_t unpack(const byte *in, size_t size, byte *out, size_t capacity, int level) {
    uint64_t memory = UINT64_MAX;
    size_t read = 0, length = 0;
    lzma_ret status = lzma_stream_buffer_decode(&memory, 0, NULL, in, &read, size, out, &length, capacity);
    return status == LZMA_OK ? length : 0;
}

int main(void) {
    CHECK(lzma_crc32((const byte *)"123456789", 9, 0) == 0xcbf43926);
    CHECK(lzma_crc64((const byte *)"123456789", 9, 0) == 0x995dc9bbdf1939fau);
    round_trip("xz", pack, unpack, 1, 400000);
    round_trip("xz", pack, unpack, 3, 160000);
    round_trip("xz", pack, unpack, 6, 160000);
    return 0;
}
