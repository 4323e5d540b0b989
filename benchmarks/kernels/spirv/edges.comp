#version 450
// The strength of the edges in a picture, by Sobel's operator, with the border repeated outwards.
layout(local_size_x = 8, local_size_y = 8) in;
layout(binding = 0, rgba32f) uniform readonly image2D picture;
layout(binding = 1, r32f) uniform writeonly image2D edges;

float grey(ivec2 at) {
  vec4 colour = imageLoad(picture, clamp(at, ivec2(0), imageSize(picture) - 1));
  return dot(colour.rgb, vec3(0.2126, 0.7152, 0.0722));
}

void main() {
  ivec2 centre = ivec2(gl_GlobalInvocationID.xy);
  if (any(greaterThanEqual(centre, imageSize(edges)))) return;
  vec2 slope = vec2(0.0);
  for (int y = -1; y <= 1; y++) {
    for (int x = -1; x <= 1; x++) {
      if (x == 0 && y == 0) continue;
      float weight = x == 0 || y == 0 ? 2.0 : 1.0;
      slope += weight * vec2(x, y) * grey(centre + ivec2(x, y));
    }
  }
  imageStore(edges, centre, vec4(length(slope)));
}
