#version 450
// Counts the brightness of packed RGB pixels, first for each work group and then for the whole picture.
#define BINS 64
layout(local_size_x = BINS) in;
layout(std430, binding = 0) readonly buffer Pixels { uint pixels[]; };
layout(std430, binding = 1) buffer Counts { uint counts[BINS]; };

shared uint partial[BINS];

uint channel(uint pixel, int which) { return (pixel >> (8 * which)) & 0xffu; }

uint brightness(uint pixel) {
  uint weights[3] = uint[](54u, 183u, 19u);
  uint sum = 0;
  for (int which = 0; which < 3; which++) sum += weights[which] * channel(pixel, which);
  return sum / 256u;
}

void main() {
  uint mine = gl_LocalInvocationIndex, stride = gl_NumWorkGroups.x * BINS;
  partial[mine] = 0;
  barrier();
  for (uint at = gl_GlobalInvocationID.x; at < pixels.length(); at += stride) {
    atomicAdd(partial[brightness(pixels[at]) * BINS / 256u], 1u);
  }
  barrier();
  if (partial[mine] != 0) atomicAdd(counts[mine], partial[mine]);
}
