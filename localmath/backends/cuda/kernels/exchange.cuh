// The value of the thread `distance` further on, in a block of 256. Every thread calls it, with the same distance.
// Below 32 a value does not leave its warp, which is all that halving needs.
template <class T>
static __device__ T lm_from_further(T value, int distance) {
  if (distance < 32) return (T)__shfl_down_sync(0xffffffffu, value, distance);
  __shared__ T offered[256];
  offered[threadIdx.x] = value;
  __syncthreads();
  value = offered[(threadIdx.x + distance) % 256];
  __syncthreads();  // the next call writes `offered` again
  return value;
}
