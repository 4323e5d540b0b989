// The median of each 5 by 5 window of a square image, by sorting the window in private memory.
// A pixel beyond the edge is the nearest one inside.
#define WINDOW 25

__kernel void median(__global const uchar *image, __global uchar *filtered, int side) {
  const int x = get_global_id(0), y = get_global_id(1);
  uchar window[WINDOW];
  for (int i = 0; i < WINDOW; i++)
    window[i] = image[clamp(y + i / 5 - 2, 0, side - 1) * side + clamp(x + i % 5 - 2, 0, side - 1)];

  for (int i = 0; i <= WINDOW / 2; i++) {
    for (int j = i + 1; j < WINDOW; j++) {
      const uchar least = min(window[i], window[j]);
      window[j] = max(window[i], window[j]);
      window[i] = least;
    }
  }
  filtered[y * side + x] = window[WINDOW / 2];
}
