#version 450
// c = a * b for square matrices, a tile at a time through shared memory.
#define TILE 8
layout(local_size_x = TILE, local_size_y = TILE) in;
layout(std430, binding = 0) readonly buffer A { float a[]; };
layout(std430, binding = 1) readonly buffer B { float b[]; };
layout(std430, binding = 2) writeonly buffer C { float c[]; };
layout(push_constant) uniform Size { uint n; };

shared float left[TILE][TILE];
shared float right[TILE][TILE];

uint at(uint row, uint column) { return row * n + column; }

void main() {
  uvec2 cell = gl_GlobalInvocationID.xy, mine = gl_LocalInvocationID.xy;
  float sum = 0.0;
  for (uint start = 0; start < n; start += TILE) {
    left[mine.y][mine.x] = a[at(cell.y, start + mine.x)];
    right[mine.y][mine.x] = b[at(start + mine.y, cell.x)];
    barrier();
    for (uint k = 0; k < TILE; k++) sum += left[mine.y][k] * right[k][mine.x];
    barrier();
  }
  c[at(cell.y, cell.x)] = sum;
}
