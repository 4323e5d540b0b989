/* Loop kernel: a 3 by 3 Gaussian blur of a greyscale image, widening bytes to
 * add them and narrowing the result.
 *
 * One pixel changes before each pass, so no pass repeats another.
 *
 * Check: the changed pixel after every pass, and every pixel at the end, equals
 * a sum worked out from a table of weights.
 */
#include <stdint.h>
#include <stdio.h>

/* An odd width leaves a remainder for every vector width and unroll factor. */
enum { WIDTH = 261, HEIGHT = 48, PASSES = 4200 };

static uint64_t random_state = 27;

static uint32_t random_below(uint32_t bound) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(random_state >> 33) % bound;
}

__attribute__((noinline)) static void blur(uint8_t *restrict out, const uint8_t *restrict in,
                                           int width, int height) {
    for (int y = 1; y < height - 1; y++) {
        const uint8_t *row = in + y * width, *above = row - width, *below = row + width;
        for (int x = 1; x < width - 1; x++) {
            int corners = above[x - 1] + above[x + 1] + below[x - 1] + below[x + 1];
            int sides = above[x] + row[x - 1] + row[x + 1] + below[x];
            out[y * width + x] = (uint8_t)((corners + 2 * sides + 4 * row[x] + 8) >> 4);
        }
    }
}

/* The border is left black. */
static int expected_pixel(const uint8_t *image, int at) {
    static const int weights[9] = {1, 2, 1, 2, 4, 2, 1, 2, 1};
    int x = at % WIDTH, y = at / WIDTH, sum = 0;
    if (x == 0 || x == WIDTH - 1 || y == 0 || y == HEIGHT - 1) return 0;
    for (int i = 0; i < 9; i++) sum += weights[i] * image[at + (i / 3 - 1) * WIDTH + i % 3 - 1];
    return (sum + 8) / 16;
}

static int fail(const char *message) {
    fprintf(stderr, "blur: %s\n", message);
    return 1;
}

int main(void) {
    static uint8_t image[WIDTH * HEIGHT], blurred[WIDTH * HEIGHT];
    for (int i = 0; i < WIDTH * HEIGHT; i++) image[i] = (uint8_t)random_below(256);

    for (int pass = 0; pass < PASSES; pass++) {
        int at = (int)random_below(WIDTH * HEIGHT);
        image[at] = (uint8_t)random_below(256);
        blur(blurred, image, WIDTH, HEIGHT);
        if (blurred[at] != expected_pixel(image, at)) return fail("a changed pixel is wrong");
    }

    uint32_t checksum = 0;
    for (int i = 0; i < WIDTH * HEIGHT; i++) {
        if (blurred[i] != expected_pixel(image, i)) return fail("a final pixel is wrong");
        checksum = checksum * 31 + blurred[i];
    }
    printf("image %d by %d, passes %d\n", WIDTH, HEIGHT, PASSES);
    printf("checksum %08x\n", (unsigned)checksum);
    return 0;
}
