/* LZ4: fast and high-compression blocks, frames with checksums, and the file interface. */
#include "driver.h"
#include "lz4.h"
#include "lz4file.h"
#include "lz4frame.h"
#include "lz4hc.h"
#include "xxhash.h"

static size_t pack_block(const byte *in, size_t size, byte *out, size_t capacity, int level) {
    if (level == 0) return LZ4_compress_default((const char *)in, (char *)out, size, capacity);
    return LZ4_compress_HC((const char *)in, (char *)out, size, capacity, level);
}

static size_t unpack_block(const byte *in, size_t size, byte *out, size_t capacity, int level) {
    int length = LZ4_decompress_safe((const char *)in, (char *)out, size, capacity);
    return length < 0 ? 0 : length;
}

static size_t pack_frame(const byte *in, size_t size, byte *out, size_t capacity, int level) {
    LZ4F_preferences_t preferences = LZ4F_INIT_PREFERENCES;
    preferences.compressionLevel = level;
    preferences.frameInfo.contentChecksumFlag = LZ4F_contentChecksumEnabled;
    size_t length = LZ4F_compressFrame(out, capacity, in, size, &preferences);
    return LZ4F_isError(length) ? 0 : length;
}

static size_t unpack_frame(const byte *in, size_t size, byte *out, size_t capacity, int level) {
    LZ4F_dctx *context;
    CHECK(!LZ4F_isError(LZ4F_createDecompressionContext(&context, LZ4F_VERSION)));
    size_t wanted = LZ4F_decompress(context, out, &capacity, in, &size, NULL);
    LZ4F_freeDecompressionContext(context);
    return wanted == 0 ? capacity : 0;
}

static void through_a_file(size_t size) {
    byte *data = make_data(size), *restored = allocate(size);
    FILE *file = fopen("data.lz4", "w+b");
    LZ4_writeFile_t *writer;
    LZ4_readFile_t *reader;
    CHECK(file && !LZ4F_isError(LZ4F_writeOpen(&writer, file, NULL)));
    CHECK(LZ4F_write(writer, data, size) == size && !LZ4F_isError(LZ4F_writeClose(writer)));
    rewind(file);
    CHECK(!LZ4F_isError(LZ4F_readOpen(&reader, file)) && LZ4F_read(reader, restored, size) == size);
    LZ4F_readClose(reader);
    CHECK(memcmp(data, restored, size) == 0 && fclose(file) == 0 && remove("data.lz4") == 0);
    printf("file: %016llx\n", (unsigned long long)XXH64(restored, size, 0));
    free(data);
    free(restored);
}

int main(void) {
    CHECK(XXH32("", 0, 0) == 0x02cc5d05);
    round_trip("block", pack_block, unpack_block, 0, 4000000);
    round_trip("block", pack_block, unpack_block, 2, 800000);
    round_trip("block", pack_block, unpack_block, 9, 600000);
    round_trip("block", pack_block, unpack_block, 12, 200000);
    round_trip("frame", pack_frame, unpack_frame, 0, 2000000);
    round_trip("frame", pack_frame, unpack_frame, 4, 800000);
    through_a_file(200000);
    return 0;
}
