// One block of the ChaCha20 stream for each work item. `start` is the state of the first block.
static void quarter_round(uint *x, int a, int b, int c, int d) {
  x[a] += x[b], x[d] = rotate(x[d] ^ x[a], 16u);
  x[c] += x[d], x[b] = rotate(x[b] ^ x[c], 12u);
  x[a] += x[b], x[d] = rotate(x[d] ^ x[a], 8u);
  x[c] += x[d], x[b] = rotate(x[b] ^ x[c], 7u);
}

__kernel void chacha(__global const uint *start, __global uint *stream) {
  const uint block = get_global_id(0);
  uint state[16], x[16];
  for (int i = 0; i < 16; i++) x[i] = state[i] = start[i] + (i == 12 ? block : 0);

  for (int pair = 0; pair < 10; pair++) {
    for (int i = 0; i < 4; i++) quarter_round(x, i, 4 + i, 8 + i, 12 + i);
    for (int i = 0; i < 4; i++) quarter_round(x, i, 4 + (i + 1) % 4, 8 + (i + 2) % 4, 12 + (i + 3) % 4);
  }
  for (int i = 0; i < 16; i++) stream[16 * block + i] = x[i] + state[i];
}
