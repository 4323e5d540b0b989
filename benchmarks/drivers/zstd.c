/* Zstandard: a level for each family of match finders, long-distance matching, and checksums. */
#include "driver.h"
#include "zstd.h"

static size_t pack(const byte *in, size_t size, byte *out, size_t capacity, int level) {
    ZSTD_CCtx *context = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, level);
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_setParameter(context, ZSTD_c_enableLongDistanceMatching, level == 5);
    ZSTD_CCtx_setParameter(context, ZSTD_c_targetCBlockSize, level == 7 ? 2000 : 0);
    size_t length = ZSTD_compress2(context, out, capacity, in, size);
    ZSTD_freeCCtx(context);
    return ZSTD_isError(length) ? 0 : length;
}

static size_t unpack(const byte *in, size_t size, byte *out, size_t capacity, int level) {
    size_t length = ZSTD_decompress(out, capacity, in, size);
    return ZSTD_isError(length) ? 0 : length;
}

int main(void) {
    round_trip("zstd", pack, unpack, 1, 800000);
    round_trip("zstd", pack, unpack, 3, 600000);
    round_trip("zstd", pack, unpack, 5, 300000);
    round_trip("zstd", pack, unpack, 7, 120000);
    round_trip("zstd", pack, unpack, 12, 80000);
    round_trip("zstd", pack, unpack, 19, 60000);
    return 0;
}
