// Counts the steps for which each point of an N by N grid stays near the origin, in fixed point, so that every
// device gives the same counts. Each work item follows LANES points together.
#define ONE 4096

__kernel void mandelbrot(__global int *counts, int limit) {
  const int x = get_global_id(0) * LANES, y = get_global_id(1);
  int re[LANES] = {0}, im[LANES] = {0}, count[LANES] = {0};

  for (int step = 0; step < limit; step++) {
    int alive = 0;
#pragma unroll
    for (int i = 0; i < LANES; i++) {
      const int re2 = re[i] * re[i] / ONE, im2 = im[i] * im[i] / ONE, is_near = re2 + im2 <= 4 * ONE;
      const int next_im = 2 * re[i] * im[i] / ONE + (3 * y - 3 * N / 2) * ONE / N;
      re[i] = is_near ? re2 - im2 + (3 * (x + i) - 2 * N) * ONE / N : re[i];
      im[i] = is_near ? next_im : im[i];
      count[i] += is_near;
      alive |= is_near;
    }
    if (STOPS_EARLY && !alive) break;
  }
  for (int i = 0; i < LANES; i++) counts[y * N + x + i] = count[i];
}
