// The condition of a graph's loop, on one thread. It is apart from control.cuh, since older drivers cannot load it.

#ifdef __CUDACC__
extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(unsigned long long handle, unsigned value);
#endif

// Before the first batch `batches` is their most, or -1; after each it is 0. A `word` of -1 leaves it to that count.
extern "C" __global__ void lm_go_on(unsigned long long handle, long long *status, long long word, long long *left,
                                    long long batches, const volatile long long *stop, long long stopped_word) {
  *left = batches ? batches : *left - 1;
  const bool goes_on = *left != 0 && (word < 0 || status[word] != 0);
  const bool is_stopped = goes_on && stopped_word >= 0 && *stop != 0;
  if (is_stopped) lm_break_off(status, stopped_word);
  cudaGraphSetConditional(handle, goes_on && !is_stopped);
}
