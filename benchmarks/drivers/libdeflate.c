/* libdeflate: each parser, in the zlib and gzip wrappers, and the published check values of its checksums. */
#include "driver.h"
#include "libdeflate.h"

/* Odd levels use the zlib wrapper, and even ones gzip. */
static size_t pack(const byte *in, size_t size, byte *out, size_t capacity, int level) {
    struct libdeflate_compressor *packer = libdeflate_alloc_compressor(level);
    CHECK(packer != NULL);
    size_t length = (level % 2 ? libdeflate_zlib_compress : libdeflate_gzip_compress)(packer, in, size, out, capacity);
    libdeflate_free_compressor(packer);
    return length;
}

static size_t unpack(const byte *in, size_t size, byte *out, size_t capacity, int level) {
    struct libdeflate_decompressor *unpacker = libdeflate_alloc_decompressor();
    size_t length = 0;
    CHECK(unpacker != NULL);
    enum libdeflate_result status = (level % 2 ? libdeflate_zlib_decompress : libdeflate_gzip_decompress)(
        unpacker, in, size, out, capacity, &length);
    libdeflate_free_decompressor(unpacker);
    return status == LIBDEFLATE_SUCCESS ? length : 0;
}

int main(void) {
    CHECK(libdeflate_crc32(0, "123456789", 9) == 0xcbf43926);
    CHECK(libdeflate_adler32(1, "Wikipedia", 9) == 0x11e60398);
    round_trip("zlib", pack, unpack, 1, 1200000);
    round_trip("gzip", pack, unpack, 4, 800000);
    round_trip("zlib", pack, unpack, 7, 400000);
    round_trip("gzip", pack, unpack, 8, 200000);
    round_trip("gzip", pack, unpack, 12, 100000);
    return 0;
}
