/* Fills an array from elements that are `stride` apart. It builds whole vectors, since a vector load would wait long
   for the small stores before it. An element has BITS bits, 32 or 64. */
#define LM_AT2(p, k, s) (p)[(k) * (s)], (p)[((k) + 1) * (s)]
#define LM_AT4(p, k, s) LM_AT2(p, k, s), LM_AT2(p, k + 2, s)
#define LM_AT8(p, k, s) LM_AT4(p, k, s), LM_AT4(p, k + 4, s)
#define LM_AT16(p, k, s) LM_AT8(p, k, s), LM_AT8(p, k + 8, s)
#if defined(__AVX512F__)
#define LM_VECTOR_OF_32 LM_AT16
#define LM_VECTOR_OF_64 LM_AT8
#define LM_GATHERED 64
#elif defined(__AVX__)
#define LM_VECTOR_OF_32 LM_AT8
#define LM_VECTOR_OF_64 LM_AT4
#define LM_GATHERED 32
#else
#define LM_VECTOR_OF_32 LM_AT4
#define LM_VECTOR_OF_64 LM_AT2
#define LM_GATHERED 16
#endif

#define LM_GATHER(BITS, to, place, stride)                                                                        \
  for (i64 lm_k = 0; lm_k < (i64)(sizeof(to) / sizeof *(to)); lm_k += LM_GATHERED * 8 / BITS) {                   \
    const __typeof__(*(to)) *const lm_from = place;                                                               \
    typedef __typeof__(*(to)) lm_gathered __attribute__((vector_size(LM_GATHERED)));                              \
    const lm_gathered lm_held = {LM_VECTOR_OF_##BITS(lm_from, lm_k, stride)};                                     \
    __builtin_memcpy((to) + lm_k, &lm_held, LM_GATHERED);                                                         \
  }
