// Adds up N integers. Each work item adds ITEMS of them, and each group of GROUP then halves its sums in turn.
// With STRIDED, neighbouring work items read neighbouring numbers, which suits a GPU and not a CPU.
__kernel void sum(__global const uint *numbers, __global uint *total) {
  __local uint sums[GROUP];
  const int self = get_local_id(0), start = get_group_id(0) * GROUP * ITEMS;

  uint own = 0;
  for (int i = 0; i < ITEMS; i++) own += numbers[start + (STRIDED ? i * GROUP + self : self * ITEMS + i)];
  sums[self] = own;
  for (int half_size = GROUP / 2; half_size > 0; half_size /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (self < half_size) sums[self] += sums[self + half_size];
  }
  if (self == 0) atomic_add(total, sums[0]);
}
