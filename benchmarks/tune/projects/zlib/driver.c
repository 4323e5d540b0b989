/* zlib through small buffers: each kind of block and strategy, a dictionary, and a damaged stream. */
#include "driver.h"
#include "zlib.h"

static uint8_t data[20000], packed[2 * sizeof data], restored[sizeof data], dictionary[500];
static _Alignas(8) uint8_t arena[100000];
static size_t arena_used;

static void *allocate(void *context, unsigned count, unsigned size) {
    void *memory = arena + arena_used;
    arena_used += (count * size + 7) & ~7u;
    CHECK(arena_used <= sizeof arena);
    return memory;
}

static void release(void *context, void *memory) {}

static z_stream new_stream(uint8_t *in, size_t size, uint8_t *out) {
    arena_used = 0;
    return (z_stream){.next_in = in, .avail_in = size, .next_out = out, .zalloc = allocate, .zfree = release};
}

static size_t pack(int level, int strategy) {
    z_stream stream = new_stream(data, sizeof data / 2, packed);
    int status;
    CHECK(deflateInit2(&stream, level, Z_DEFLATED, 12, 5, strategy) == Z_OK);
    CHECK(deflateSetDictionary(&stream, dictionary, sizeof dictionary) == Z_OK);
    stream.avail_out = sizeof data;
    CHECK(deflate(&stream, Z_SYNC_FLUSH) == Z_OK);
    stream.avail_in += sizeof data / 2;
    do {
        stream.avail_out = 300;
    } while ((status = deflate(&stream, Z_FINISH)) == Z_OK);
    CHECK(status == Z_STREAM_END && deflateEnd(&stream) == Z_OK);
    return stream.total_out;
}

static int unpack(size_t size) {
    z_stream stream = new_stream(packed, size, restored);
    int status;
    memset(restored, 0, sizeof restored);
    CHECK(inflateInit2(&stream, 12) == Z_OK);
    do {
        size_t room = sizeof restored - stream.total_out;
        stream.avail_out = room < 700 ? room : 700;
        status = inflate(&stream, Z_NO_FLUSH);
        if (status == Z_NEED_DICT) status = inflateSetDictionary(&stream, dictionary, sizeof dictionary);
    } while (status == Z_OK);
    if (stream.msg) absorb(stream.msg, strlen(stream.msg));
    CHECK(inflateEnd(&stream) == Z_OK);
    return status;
}

static void exercise(void) {
    static const uint8_t settings[][2] = {
        {0, Z_DEFAULT_STRATEGY}, {1, Z_DEFAULT_STRATEGY}, {9, Z_DEFAULT_STRATEGY}, {6, Z_FILTERED},
        {6, Z_HUFFMAN_ONLY},     {6, Z_RLE},              {6, Z_FIXED},
    };
    fill_with_text(data, sizeof data);
    memcpy(dictionary, data + 100, sizeof dictionary);
    for (size_t i = 0; i < COUNT(settings); i++) {
        size_t size = pack(settings[i][0], settings[i][1]);
        CHECK(unpack(size) == Z_STREAM_END && memcmp(data, restored, sizeof data) == 0);
        absorb(packed, size);
        packed[7 + i] ^= 0x55;
        CHECK(unpack(size) != Z_STREAM_END);
        tiny_printf("%zu bytes,", size);
        report("");
    }
}
