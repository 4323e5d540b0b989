#version 450
// An exclusive prefix sum of each run of 128 numbers, by a sweep up a tree and one down it.
#define THREADS 64
layout(local_size_x = THREADS) in;
layout(std430, binding = 0) buffer Values { uint values[]; };

shared uint tree[2 * THREADS];

struct Pair { uint left; uint right; };

Pair children(uint node, uint span) { return Pair(span * (2 * node + 1) - 1, span * (2 * node + 2) - 1); }

void main() {
  uint mine = gl_LocalInvocationIndex, first = 2 * gl_GlobalInvocationID.x;
  for (uint side = 0; side < 2; side++) tree[2 * mine + side] = values[first + side];

  uint span = 1;
  for (uint nodes = THREADS; nodes > 0; nodes /= 2, span *= 2) {
    barrier();
    if (mine < nodes) {
      Pair pair = children(mine, span);
      tree[pair.right] += tree[pair.left];
    }
  }
  if (mine == 0) tree[2 * THREADS - 1] = 0;
  for (uint nodes = 1; nodes <= THREADS; nodes *= 2) {
    span /= 2;
    barrier();
    if (mine < nodes) {
      Pair pair = children(mine, span);
      uint before = tree[pair.right];
      tree[pair.right] += tree[pair.left];
      tree[pair.left] = before;
    }
  }
  barrier();
  for (uint side = 0; side < 2; side++) values[first + side] = tree[2 * mine + side];
}
