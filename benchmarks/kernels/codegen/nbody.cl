// The pull of all bodies on each. A body is its position and its mass. A group shares them a tile at a time.
#define TILE 64

static float3 pull(float4 body, float4 other) {
  const float3 apart = other.xyz - body.xyz;
  const float inverse = rsqrt(dot(apart, apart) + 0.01f);
  return apart * (other.w * inverse * inverse * inverse);
}

__kernel __attribute__((reqd_work_group_size(TILE, 1, 1)))
void nbody(__global const float4 *bodies, __global float4 *forces, int count) {
  __local float4 tile[TILE];
  const float4 body = bodies[get_global_id(0)];
  float3 force = 0;

  for (int first = 0; first < count; first += TILE) {
    tile[get_local_id(0)] = bodies[first + get_local_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = 0; i < TILE; i++) force += pull(body, tile[i]);
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  forces[get_global_id(0)] = (float4)(force / count, 0);
}
