/* bzip2: both ways of sorting, both ways of decoding, and damaged streams. */
#include "bzlib.h"
#include "driver.h"

static char data[130000], packed[2 * sizeof data], restored[sizeof data];

void bz_internal_error(int code) {
    fail(code);
}

static int unpack(unsigned size, unsigned packed_size, int small) {
    unsigned length = sizeof restored;
    int status = BZ2_bzBuffToBuffDecompress(restored, &length, packed, packed_size, small, 0);
    CHECK(status != BZ_OK || (length == size && memcmp(data, restored, size) == 0));
    return status;
}

static void round_trip(const char *name, unsigned size) {
    unsigned length = sizeof packed;
    CHECK(BZ2_bzBuffToBuffCompress(packed, &length, data, size, 1, 0, 30) == BZ_OK);
    CHECK(unpack(size, length, 0) == BZ_OK && unpack(size, length, 1) == BZ_OK);
    CHECK(unpack(size, length / 2, 0) == BZ_UNEXPECTED_EOF);
    absorb(packed, length);
    packed[11] ^= 4;
    CHECK(unpack(size, length, 0) == BZ_DATA_ERROR);
    tiny_printf("%u to %u bytes, ", size, length);
    report(name);
}

static void exercise(void) {
    fill_with_text((uint8_t *)data, sizeof data);
    round_trip("text", sizeof data);
    round_trip("nothing", 0);
    fill_with_noise((uint8_t *)data, 3000);
    round_trip("noise", 3000);
    for (unsigned i = 7; i < 20000; i++) data[i] = data[i - 7];
    round_trip("repeats", 20000);
}
