/* zlib: each kind of match finder, a gzip file, and the published check values of its checksums. */
#include "driver.h"
#include "zlib.h"

static size_t pack(const byte *in, size_t size, byte *out, size_t capacity, int level) {
    uLongf length = capacity;
    return compress2(out, &length, in, size, level) == Z_OK ? length : 0;
}

static size_t unpack(const byte *in, size_t size, byte *out, size_t capacity, int level) {
    uLongf length = capacity;
    return uncompress(out, &length, in, size) == Z_OK ? length : 0;
}

static unsigned no_more_input(void *context, byte **next) { return 0; }

static int append(void *end, byte *data, unsigned size) {
    memcpy(*(byte **)end, data, size);
    *(byte **)end += size;
    return 0;
}

/* The callback decoder takes a raw stream, which starts after zlib's header of two bytes. */
static size_t unpack_by_callback(const byte *in, size_t size, byte *out, size_t capacity, int level) {
    static byte window[1 << 15];
    z_stream stream = {0};
    byte *end = out;
    CHECK(inflateBackInit(&stream, 15, window) == Z_OK);
    stream.next_in = (byte *)in + 2;
    stream.avail_in = size - 2;
    int status = inflateBack(&stream, no_more_input, NULL, append, &end);
    inflateBackEnd(&stream);
    return status == Z_STREAM_END ? end - out : 0;
}

static void through_a_file(unsigned size) {
    byte *data = make_data(size), *restored = allocate(size);
    gzFile file = gzopen("data.gz", "wb");
    CHECK(file && gzwrite(file, data, size) == (int)size && gzclose(file) == Z_OK);
    file = gzopen("data.gz", "rb");
    CHECK(file && gzread(file, restored, size) == (int)size && gzclose(file) == Z_OK);
    CHECK(memcmp(data, restored, size) == 0 && remove("data.gz") == 0);
    printf("gzip file: %08lx\n", crc32(0, restored, size));
    free(data);
    free(restored);
}

int main(void) {
    CHECK(crc32(0, (const byte *)"123456789", 9) == 0xcbf43926);
    CHECK(adler32(1, (const byte *)"Wikipedia", 9) == 0x11e60398);
    round_trip("zlib", pack, unpack, 1, 800000);
    round_trip("zlib", pack, unpack, 9, 400000);
    round_trip("callback", pack, unpack_by_callback, 6, 400000);
    through_a_file(100000);
    return 0;
}
