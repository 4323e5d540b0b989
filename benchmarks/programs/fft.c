/* An iterative radix-2 fast Fourier transform.
 *
 * Multiplies random integer polynomials by transforming them, multiplying the
 * spectra and transforming back. Only the rounded products are printed.
 *
 * Checks: sampled bins equal a direct evaluation of the transform, Parseval's
 * identity holds, every coefficient of a product is close to an integer, and
 * the product agrees with its factors at a random point modulo a prime.
 */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { SIZE = 4096, TERMS = SIZE / 2, PRODUCTS = 170, PRIME = 1000000007 };

static const double PI = 3.14159265358979323846;

typedef struct {
    double re, im;
} Complex;

static Complex roots[SIZE];

static uint64_t random_state = 16;

static uint32_t random_below(uint32_t bound) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(random_state >> 33) % bound;
}

static Complex multiply(Complex a, Complex b) {
    return (Complex){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

static double norm(Complex z) { return z.re * z.re + z.im * z.im; }

static void build_roots(void) {
    for (int k = 0; k < SIZE; k++) {
        double angle = -2 * PI * k / SIZE;
        roots[k] = (Complex){cos(angle), sin(angle)};
    }
}

static void reverse_index_bits(Complex *data) {
    for (int i = 0, mirror = 0; i < SIZE; i++) {
        if (i < mirror) {
            Complex held = data[i];
            data[i] = data[mirror];
            data[mirror] = held;
        }
        int bit = SIZE / 2;
        for (; mirror & bit; bit /= 2) mirror ^= bit;
        mirror |= bit;
    }
}

static void transform(Complex *data) {
    reverse_index_bits(data);
    for (int half = 1; half < SIZE; half *= 2) {
        int stride = SIZE / (2 * half);
        for (Complex *low = data; low < data + SIZE; low += 2 * half) {
            for (int k = 0; k < half; k++) {
                Complex even = low[k], odd = multiply(low[half + k], roots[k * stride]);
                low[k] = (Complex){even.re + odd.re, even.im + odd.im};
                low[half + k] = (Complex){even.re - odd.re, even.im - odd.im};
            }
        }
    }
}

static void inverse_transform(Complex *data) {
    for (int i = 0; i < SIZE; i++) data[i].im = -data[i].im;
    transform(data);
    for (int i = 0; i < SIZE; i++) data[i] = (Complex){data[i].re / SIZE, -data[i].im / SIZE};
}

static void spectrum_of(const uint32_t *terms, Complex *spectrum) {
    for (int i = 0; i < SIZE; i++) spectrum[i] = (Complex){i < TERMS ? terms[i] : 0, 0};
    transform(spectrum);
}

static bool spectrum_is_right(const uint32_t *terms, const Complex *spectrum, int bin) {
    Complex error = spectrum[bin];
    double signal_energy = 0, spectrum_energy = 0;
    for (int i = 0; i < TERMS; i++) {
        error.re -= terms[i] * roots[i * bin % SIZE].re;
        error.im -= terms[i] * roots[i * bin % SIZE].im;
        signal_energy += terms[i] * terms[i];
    }
    for (int i = 0; i < SIZE; i++) spectrum_energy += norm(spectrum[i]);
    return norm(error) < 1e-12 && fabs(spectrum_energy / SIZE / signal_energy - 1) < 1e-10;
}

static bool round_to_integers(const Complex *data, uint32_t *terms) {
    for (int i = 0; i < SIZE; i++) {
        if (!(data[i].re > -0.5 && data[i].re < 4e9)) return false;
        terms[i] = (uint32_t)(data[i].re + 0.5);
        if (!(norm((Complex){data[i].re - terms[i], data[i].im}) < 1e-8)) return false;
    }
    return true;
}

static uint64_t evaluate(const uint32_t *terms, int count, uint64_t x) {
    uint64_t value = 0;
    while (count > 0) value = (value * x + terms[--count]) % PRIME;
    return value;
}

static int fail(const char *message) {
    fprintf(stderr, "fft: %s\n", message);
    return 1;
}

int main(void) {
    static uint32_t a[TERMS], b[TERMS], product[SIZE];
    static Complex left[SIZE], right[SIZE];
    uint32_t checksum = 0, largest = 0;
    build_roots();
    for (int n = 0; n < PRODUCTS; n++) {
        for (int i = 0; i < TERMS; i++) {
            a[i] = random_below(1000);
            b[i] = random_below(1000);
        }
        spectrum_of(a, left);
        spectrum_of(b, right);
        if (!spectrum_is_right(a, left, (int)random_below(SIZE)))
            return fail("a spectrum is wrong");
        for (int i = 0; i < SIZE; i++) left[i] = multiply(left[i], right[i]);
        inverse_transform(left);
        if (!round_to_integers(left, product)) return fail("a coefficient is not an integer");

        uint64_t x = random_below(PRIME);
        if (evaluate(a, TERMS, x) * evaluate(b, TERMS, x) % PRIME != evaluate(product, SIZE, x))
            return fail("a product disagrees with its factors");
        for (int i = 0; i < SIZE; i++) {
            if (product[i] > largest) largest = product[i];
            checksum = checksum * 31 + product[i];
        }
    }
    printf("products %d of %d terms\n", PRODUCTS, TERMS);
    printf("largest coefficient %u\n", (unsigned)largest);
    printf("checksum %08x\n", (unsigned)checksum);
    return 0;
}
