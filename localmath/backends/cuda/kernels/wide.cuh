// N neighbouring elements in one instruction. Both addresses are multiples of their size together.
template <int N, class T>
LM_INLINE void lm_move_wide(T *to, const T *from) {
  struct alignas(N * sizeof(T)) Vector {
    T elements[N];
  };
#ifndef __CUDACC__
  if (((u64)to | (u64)from) % sizeof(Vector)) __builtin_trap();  // as a GPU would
#endif
  *(Vector *)to = *(const Vector *)from;
}
