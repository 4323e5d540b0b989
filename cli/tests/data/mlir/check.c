// Compares a kernel of linalg-v0 with loops in C. The macro of the kernel's name, in capitals, says which it is.
#include <math.h>
#include <stdio.h>

#include "kernel.h"

static float a[4096], b[4096], bias[64], out[4096];
static int count, wrong;

static void expect(double value) { wrong += !(fabs(out[count++] - value) < 1e-4); }

static double dot(const float *x, const float *y, int length, int stride) {
  double sum = 0;
  for (int k = 0; k < length; k++) sum += x[k] * y[k * stride];
  return sum;
}

#define FOR(i, end) for (int i = 0; i < (end); i++)

int main(void) {
  FOR(i, 4096) a[i] = sinf(i), b[i] = cosf(3 * i), bias[i % 64] = sinf(7 * i);
#if defined MATMUL // 31x37x19
  matmul(a, b, out);
  FOR(m, 31) FOR(n, 37) expect(dot(a + m * 19, b + n, 19, 37));
#elif defined BATCH_MATMUL // 3x7x21x5
  batch_matmul(a, b, out);
  FOR(i, 3) FOR(m, 7) FOR(n, 21) expect(dot(a + (i * 7 + m) * 5, b + i * 5 * 21 + n, 5, 21));
#elif defined DENSE // 31x37x19
  dense(a, b, bias, out);
  FOR(m, 31) FOR(n, 37) expect(fmax(0, dot(a + m * 19, b + n, 19, 37) + bias[n]));
#elif defined CONV2D // 2x6x11x3x18x3
  conv2d(a, b, out);
  FOR(i, 2) FOR(h, 4) FOR(w, 9) FOR(f, 18) {
    double sum = 0;
    FOR(y, 3) FOR(x, 3) sum += dot(a + ((i * 6 + h + y) * 11 + w + x) * 3, b + (y * 3 + x) * 3 * 18 + f, 3, 18);
    expect(sum);
  }
#elif defined MAX_POOL // 2x7x9x10x2
  max_pool(a, out);
  FOR(i, 2) FOR(h, 3) FOR(w, 4) FOR(c, 10) {
    double most = -1;
    FOR(y, 2) FOR(x, 2) most = fmax(most, a[((i * 7 + 2 * h + y) * 9 + 2 * w + x) * 10 + c]);
    expect(most);
  }
#elif defined SOFTMAX // 11x70
  softmax(a, out);
  FOR(m, 11) {
    double sum = 0;
    FOR(n, 70) sum += exp(a[m * 70 + n]);
    FOR(n, 70) expect(exp(a[m * 70 + n]) / sum);
  }
#endif
  printf("%d of %d are wrong\n", wrong, count);
  return wrong || !count;
}
