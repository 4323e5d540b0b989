kernel void every_kind(global short *ints, global double *floats, constant uchar *table, local int *shared, ulong big,
                       global int3 *points, global float *odd, global int *scratch) {
  const int i = get_global_id(0);
  shared[get_local_id(0)] = scratch[i];
  points[i] = (int3)(shared[get_local_id(0)], table[i], (int)(big >> 32));
  odd[i] /= 0.0f;
}
