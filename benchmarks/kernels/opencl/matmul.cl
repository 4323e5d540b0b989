// C = A B for square matrices of side N. Each work item computes a block of ROWS by COLUMNS results.
__kernel void matmul(__global const float *restrict a, __global const float *restrict b,
                     __global float *restrict c) {
  const int column = get_global_id(0) * COLUMNS, row = get_global_id(1) * ROWS;
  float sum[ROWS][COLUMNS] = {{0}};

  for (int k = 0; k < N; k++) {
#pragma unroll
    for (int i = 0; i < ROWS; i++) {
      const float factor = a[(row + i) * N + k];
#pragma unroll
      for (int j = 0; j < COLUMNS; j++) sum[i][j] += factor * b[k * N + column + j];
    }
  }
#pragma unroll
  for (int i = 0; i < ROWS; i++) {
#pragma unroll
    for (int j = 0; j < COLUMNS; j++) c[(row + i) * N + column + j] = sum[i][j];
  }
}
