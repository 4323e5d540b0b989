// C = A B for square matrices. Each work item keeps an 8 by 8 block of C in registers, so there are few to spare.
#define BLOCK 8

__kernel void gemm(__global const float *restrict a, __global const float *restrict b, __global float *restrict c,
                   int side) {
  const int column = get_global_id(0) * BLOCK, row = get_global_id(1) * BLOCK;
  float sum[BLOCK][BLOCK] = {{0}};

  for (int k = 0; k < side; k++) {
    for (int i = 0; i < BLOCK; i++) {
      for (int j = 0; j < BLOCK; j++) sum[i][j] += a[(row + i) * side + k] * b[k * side + column + j];
    }
  }
  for (int i = 0; i < BLOCK; i++) {
    for (int j = 0; j < BLOCK; j++) c[(row + i) * side + column + j] = sum[i][j];
  }
}
