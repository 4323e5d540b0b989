// A 5 by 5 binomial blur of a square image of side N, with a margin of 2 all round the input.
// Each work item blurs WIDTH neighbouring pixels in each of HEIGHT rows.
__constant float weights[5] = {0.0625f, 0.25f, 0.375f, 0.25f, 0.0625f};

__kernel void blur(__global const float *restrict image, __global float *restrict blurred) {
  const int x = get_global_id(0) * WIDTH, y = get_global_id(1) * HEIGHT;

  for (int row = y; row < y + HEIGHT; row++) {
    float sum[WIDTH] = {0};
#pragma unroll UNROLL
    for (int dy = 0; dy < 5; dy++) {
#pragma unroll
      for (int dx = 0; dx < 5; dx++) {
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
          sum[i] += weights[dy] * weights[dx] * image[(row + dy) * (N + 4) + x + i + dx];
      }
    }
#pragma unroll
    for (int i = 0; i < WIDTH; i++) blurred[row * N + x + i] = sum[i];
  }
}
