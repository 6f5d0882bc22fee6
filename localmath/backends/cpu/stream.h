/* Copies past the cache: a line that is written whole need not be read from memory first. */
#if defined(__AVX512F__)
#define LM_VECTOR 64
#define LM_STREAM_BUILTIN __builtin_ia32_movntdq512
#elif defined(__AVX__)
#define LM_VECTOR 32
#define LM_STREAM_BUILTIN __builtin_ia32_movntdq256
#else
#define LM_VECTOR 16
#define LM_STREAM_BUILTIN __builtin_ia32_movntdq
#endif
typedef i64 lm_vector __attribute__((vector_size(LM_VECTOR)));

LM_INLINE void lm_stream_line(char *to, const char *from) {
  for (int k = 0; k < 64; k += LM_VECTOR) {
    lm_vector vector;
    __builtin_memcpy(&vector, from + k, LM_VECTOR);
#if defined(__clang__)
    __builtin_nontemporal_store(vector, (lm_vector *)(to + k));
#elif defined(__SSE2__)
    LM_STREAM_BUILTIN((lm_vector *)(to + k), vector);
#else
    *(lm_vector *)(to + k) = vector;
#endif
  }
}

/* `bytes` is a multiple of 64. A destination that does not start a line gets plain stores. */
LM_INLINE void lm_stream(void *to, const void *from, u64 bytes) {
  if (__builtin_expect((u64)to & 63, 0))
    __builtin_memcpy(to, from, bytes);
  else
    for (u64 done = 0; done < bytes; done += 64) lm_stream_line((char *)to + done, (const char *)from + done);
}

/* The elements of a cache line that lie before this one. */
#define LM_SKEW(place) ((i64)(((u64)(place) & 63) / sizeof *(place)))

/* A part of a line. Through the cache it would miss, and hold up the streams behind it. */
LM_INLINE void lm_stream_part(void *to, const void *from, i64 count, i64 size) {
#if defined(__SSE2__)
  if (size >= 4) {
    for (i64 k = 0; k < count * size / 4; ++k) __builtin_ia32_movnti((int *)to + k, ((const int *)from)[k]);
    return;
  }
#endif
  __builtin_memcpy(to, from, (u64)(count * size));
}

#define LM_STREAM_PART(to, from, begin, end) \
  lm_stream_part((to) + (begin), (from) + (begin), (end) - (begin), sizeof *(to))

LM_INLINE void lm_stream_fence(void) {
#if defined(__SSE2__)
  __builtin_ia32_sfence();
#endif
}
