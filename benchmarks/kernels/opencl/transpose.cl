// Transposes a square matrix of side N through tiles in local memory. Each work item moves ROWS elements.
// PAD shifts the rows of a tile, so that its columns fall in different banks.
__kernel void transpose(__global const float *restrict from, __global float *restrict to) {
  __local float tile[TILE][TILE + PAD];
  const int x = get_local_id(0), y = get_local_id(1) * ROWS;
  const int left = get_group_id(0) * TILE, top = get_group_id(1) * TILE;

  for (int row = y; row < y + ROWS; row++) tile[row][x] = from[(top + row) * N + left + x];
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int row = y; row < y + ROWS; row++) to[(left + row) * N + top + x] = tile[x][row];
}
