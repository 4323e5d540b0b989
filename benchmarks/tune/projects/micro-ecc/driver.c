/* micro-ecc: keys, key agreement, signatures and compressed points, on two curves. */
#include "driver.h"
#include "uECC.h"

static int make_noise(uint8_t *to, unsigned size) {
    fill_with_noise(to, size);
    return 1;
}

static void use_curve(const char *name, uECC_Curve curve) {
    uint8_t secret[2][32], public[2][64], shared[2][32], point[64], compressed[33], hash[32], signature[64];
    for (int i = 0; i < 2; i++) CHECK(uECC_make_key(public[i], secret[i], curve));
    for (int i = 0; i < 2; i++) CHECK(uECC_shared_secret(public[1 - i], secret[i], shared[i], curve));
    CHECK(memcmp(shared[0], shared[1], 32) == 0);
    absorb(shared, sizeof shared);

    uECC_compress(public[0], compressed, curve);
    uECC_decompress(compressed, point, curve);
    CHECK(memcmp(point, public[0], 64) == 0 && uECC_valid_public_key(point, curve));
    point[5] ^= 1;
    CHECK(!uECC_valid_public_key(point, curve));

    fill_with_noise(hash, sizeof hash);
    CHECK(uECC_sign(secret[0], hash, sizeof hash, signature, curve));
    for (int i = 0; i < 2; i++) CHECK(uECC_verify(public[i], hash, sizeof hash, signature, curve) == !i);
    absorb(signature, sizeof signature);
    report(name);
}

static void exercise(void) {
    uECC_set_rng(make_noise);
    use_curve("secp256r1", uECC_secp256r1());
    use_curve("secp256k1", uECC_secp256k1());
}
