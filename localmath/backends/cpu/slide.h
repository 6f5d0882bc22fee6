/* Reading 16 elements at a small distance from an aligned place splits every load over two cache lines. With wide
   registers, each vector is instead loaded once into a window of three, and neighbours are shuffled out of that. */
#if defined(__AVX512F__) && !defined(__clang__)
#define LM_SLIDES 1
typedef i32 lm_lanes __attribute__((vector_size(64)));

/* Moves the window on, so that its middle is at `place`. `size` is that of an element: 4 or 8. */
LM_INLINE void lm_slide(void *window, const void *place, int size) {
  lm_lanes *held = window;
  const int vectors = size / 4;
  for (int k = 0; k < 2 * vectors; ++k) held[k] = held[k + vectors];
  for (int k = 0; k < vectors; ++k) {
    lm_lanes next;
    __builtin_memcpy(&next, (const char *)place + 64 * (vectors + k), 64);
    __asm__("" : "+v"(next)); /* or GCC loads it again for each use */
    held[2 * vectors + k] = next;
  }
}

LM_INLINE void lm_shifted(void *to, const void *window, const void *place, int distance, int size) {
  const lm_lanes *held = window, lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const int first = (16 + distance) * size / 4;
  (void)place;
  for (int k = 0; k < size / 4; ++k) {
    const lm_lanes *pair = held + first / 16 + k;
    ((lm_lanes *)to)[k] = first % 16 ? __builtin_shuffle(pair[0], pair[1], lanes + first % 16) : pair[0];
  }
}
#else
#define LM_SLIDES 0
#define lm_slide(window, place, size) ((void)(window))
#define lm_shifted(to, window, place, distance, size) __builtin_memcpy(to, (place) + (distance), 16 * (size))
#endif
