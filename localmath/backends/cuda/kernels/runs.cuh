// Packs or unpacks a rank's message. A run has an offset in `to`, one in `from`, and the scalars up to its end.

template <typename Word>
__device__ void lm_copy_runs(char *to, const char *from, const long long *runs, long long count, long long to_step,
                             long long from_step) {
  const long long size = runs[3 * count - 1], step = (long long)gridDim.x * blockDim.x;
  for (long long at = (long long)blockIdx.x * blockDim.x + threadIdx.x; at < size; at += step) {
    long long low = 0, high = count - 1;
    while (low < high) {
      const long long middle = (low + high) / 2;
      if (runs[3 * middle + 2] <= at) low = middle + 1;
      else high = middle;
    }
    const long long *run = runs + 3 * low, k = at - (low ? run[-1] : 0);
    *(Word *)(to + run[0] + k * to_step) = *(const Word *)(from + run[1] + k * from_step);
  }
}

extern "C" __global__ void lm_runs(char *to, const char *from, const long long *runs, long long count,
                                   long long to_step, long long from_step, long long width) {
  if (width == 1) lm_copy_runs<char>(to, from, runs, count, to_step, from_step);
  if (width == 2) lm_copy_runs<short>(to, from, runs, count, to_step, from_step);
  if (width == 4) lm_copy_runs<int>(to, from, runs, count, to_step, from_step);
  if (width == 8) lm_copy_runs<long long>(to, from, runs, count, to_step, from_step);
}
