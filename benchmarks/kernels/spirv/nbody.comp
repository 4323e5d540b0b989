#version 450
// One step of gravity among all pairs of bodies, in a box whose walls they bounce off.
layout(local_size_x = 64) in;
// A body's mass is in w.
layout(std430, binding = 0) readonly buffer Bodies { vec4 bodies[]; };
layout(std430, binding = 1) buffer Velocities { vec4 velocities[]; };
layout(std140, binding = 2) uniform World { float dt; float softening; };

vec3 pull(vec3 here, vec4 other) {
  vec3 towards = other.xyz - here;
  float closeness = inversesqrt(dot(towards, towards) + softening);
  return towards * (other.w * closeness * closeness * closeness);
}

float bounce(float position, float velocity) {
  if (position < 0.125) return abs(velocity);
  if (position > 0.875) return -abs(velocity);
  return velocity;
}

void main() {
  uint mine = gl_GlobalInvocationID.x;
  vec3 here = bodies[mine].xyz, force = vec3(0.0);
  for (uint other = 0; other < bodies.length(); other++) {
    if (other == mine) continue;
    force += pull(here, bodies[other]);
  }
  vec3 velocity = velocities[mine].xyz + dt * force;
  for (int axis = 0; axis < 3; axis++) velocity[axis] = bounce(here[axis], velocity[axis]);
  velocities[mine].xyz = velocity;
}
