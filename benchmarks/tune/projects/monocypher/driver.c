/* Monocypher: hashes, a key from a password, key agreement, authenticated encryption and signatures. */
#include "driver.h"
#include "monocypher.h"

static uint8_t message[1500], sealed[sizeof message], opened[sizeof message], key[32];

static void hash(void) {
    uint8_t whole[64], pieces[64];
    crypto_blake2b_ctx context;
    crypto_blake2b_keyed(whole, 64, key, 32, message, sizeof message);
    crypto_blake2b_keyed_init(&context, 64, key, 32);
    for (size_t at = 0; at < sizeof message; at += 75) crypto_blake2b_update(&context, message + at, 75);
    crypto_blake2b_final(&context, pieces);
    CHECK(crypto_verify64(whole, pieces) == 0);
    absorb(whole, 64);
    report("blake2b");
}

static void stretch_a_password(void) {
    static uint64_t work[16 * 128];
    crypto_argon2_inputs inputs = {.pass = message, .pass_size = 11, .salt = message + 16, .salt_size = 16};
    for (uint32_t algorithm = CRYPTO_ARGON2_D; algorithm <= CRYPTO_ARGON2_ID; algorithm++) {
        crypto_argon2_config config = {algorithm, .nb_blocks = 16, .nb_passes = 2, .nb_lanes = 1};
        crypto_argon2(key, 32, work, config, inputs, crypto_argon2_no_extras);
        absorb(key, 32);
    }
    report("argon2");
}

static void agree_on_a_key(void) {
    uint8_t secret[2][32], public[2][32], shared[2][32];
    fill_with_noise((uint8_t *)secret, sizeof secret);
    for (int i = 0; i < 2; i++) crypto_x25519_public_key(public[i], secret[i]);
    for (int i = 0; i < 2; i++) crypto_x25519(shared[i], secret[i], public[1 - i]);
    CHECK(crypto_verify32(shared[0], shared[1]) == 0);
    crypto_blake2b(key, 32, shared[0], 32);
    absorb(key, 32);
    report("x25519");
}

static void encrypt_messages(void) {
    uint8_t nonce[24], mac[16];
    for (size_t size = 0; size <= sizeof message; size = 3 * size + 1) {
        fill_with_noise(nonce, sizeof nonce);
        crypto_aead_lock(sealed, mac, key, nonce, message, size % 20, message, size);
        CHECK(crypto_aead_unlock(opened, mac, key, nonce, message, size % 20, sealed, size) == 0);
        CHECK(memcmp(message, opened, size) == 0);
        absorb(mac, sizeof mac);
        mac[size % 16] ^= 1;
        CHECK(crypto_aead_unlock(opened, mac, key, nonce, message, size % 20, sealed, size) != 0);
    }
    report("aead");
}

static void sign(void) {
    uint8_t secret[64], public[32], signature[64];
    crypto_eddsa_key_pair(secret, public, key);
    crypto_eddsa_sign(signature, secret, message, sizeof message);
    CHECK(crypto_eddsa_check(signature, public, message, sizeof message) == 0);
    CHECK(crypto_eddsa_check(signature, public, message, sizeof message - 1) != 0);
    absorb(signature, sizeof signature);
    report("eddsa");
}

static void exercise(void) {
    fill_with_noise(message, sizeof message);
    fill_with_noise(key, sizeof key);
    hash();
    stretch_a_password();
    agree_on_a_key();
    encrypt_messages();
    sign();
}
