/* bzip2: several blocks, one small enough for the fallback sort, and both decoders. */
#include "bzlib.h"
#include "driver.h"

static size_t pack(const byte *in, size_t size, byte *out, size_t capacity, int level) {
    unsigned length = capacity;
    return BZ2_bzBuffToBuffCompress((char *)out, &length, (char *)in, size, level, 0, 0) == BZ_OK ? length : 0;
}

static size_t unpack(const byte *in, size_t size, byte *out, size_t capacity, int level) {
    unsigned length = capacity;
    int saves_memory = level == 2;
    int status = BZ2_bzBuffToBuffDecompress((char *)out, &length, (char *)in, size, saves_memory, 0);
    return status == BZ_OK ? length : 0;
}

int main(void) {
    round_trip("bzip2", pack, unpack, 1, 500000);
    round_trip("bzip2", pack, unpack, 2, 120000);
    round_trip("bzip2", pack, unpack, 9, 8000);
    return 0;
}
