/* libwebp: a lossless picture must come back exactly, and a lossy one closely, with its alpha exact. */
#include "driver.h"
#include "src/webp/decode.h"
#include "src/webp/encode.h"

/* Gradients, a grainy disc and stripes. No pixel is fully transparent, since its colour may then be dropped. */
static byte *make_picture(int side) {
    byte *rgba = allocate(4 * side * side);
    for (int y = 0; y < side; y++) {
        for (int x = 0; x < side; x++) {
            byte *pixel = rgba + 4 * (y * side + x);
            int dx = x - side / 2, dy = y - side / 2, in_disc = 9 * (dx * dx + dy * dy) < side * side;
            pixel[0] = in_disc ? 200 + next_random() % 12 : 255 * x / side;
            pixel[1] = 255 * y / side;
            pixel[2] = (x + y) / 24 % 2 ? 150 : 90;
            pixel[3] = x < side / 4 ? 128 + y % 64 : 255;
        }
    }
    return rgba;
}

/* A quality of 0 stands for lossless. */
static void try_picture(int side, int quality) {
    byte *rgba = make_picture(side), *file;
    size_t length = quality ? WebPEncodeRGBA(rgba, side, side, 4 * side, quality, &file)
                            : WebPEncodeLosslessRGBA(rgba, side, side, 4 * side, &file);
    CHECK(length > 0);
    int width, height, size = 4 * side * side;
    byte *decoded = WebPDecodeRGBA(file, length, &width, &height);
    CHECK(decoded && width == side && height == side);
    long error = 0;
    for (int i = 0; i < size; i++) {
        CHECK(i % 4 != 3 || decoded[i] == rgba[i]);
        error += abs(decoded[i] - rgba[i]);
    }
    CHECK(quality ? error < 6L * size : error == 0);
    CHECK(WebPDecodeRGBA(file, length / 2, &width, &height) == NULL);
    printf("quality %d: %zu bytes, error %ld, %08x\n", quality, length, error, (unsigned)digest(decoded, size));
    WebPFree(decoded);
    WebPFree(file);
    free(rgba);
}

int main(void) {
    try_picture(128, 0);
    try_picture(256, 85);
    try_picture(150, 30);
    return 0;
}
