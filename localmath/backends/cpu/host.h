typedef struct lm_arguments {
  void **buffers;    /* in the order of the manifest */
  int (*poll)(void); /* may be null; asked now and then between the rounds of a repeat, and stops the law if nonzero */
  double *seconds;   /* may be null; each stage's time is added to its entry */
  void (*call)(int); /* makes one of the manifest's calls, which only a rank's code has */
} lm_arguments;

#ifdef _OPENMP
const int lm_has_openmp = 1;
#else
const int lm_has_openmp = 0;
#endif

LM_INLINE double lm_clock(clockid_t which) {
  struct timespec now;
  clock_gettime(which, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

LM_INLINE void lm_mark(const lm_arguments *arguments, int stage, double *since) {
  if (!arguments->seconds) return;
  const double now = lm_clock(CLOCK_MONOTONIC);
  if (stage >= 0) arguments->seconds[stage] += now - *since;
  *since = now;
}

#ifndef CLOCK_MONOTONIC_COARSE
#define CLOCK_MONOTONIC_COARSE CLOCK_MONOTONIC
#endif

LM_INLINE int lm_interrupted(const lm_arguments *arguments, double *due) {
  if (!arguments->poll) return 0;
  const double now = lm_clock(CLOCK_MONOTONIC_COARSE), was_due = *due;
  if (now < was_due) return 0;
  *due = now + 0.05;
  return was_due != 0 && arguments->poll();
}

#define LM_ATOMIC_EXTREME(NAME, IS_BETTER)                                                                   \
  LM_INLINE void lm_atomic_##NAME##_u64(u64 *place, u64 value) {                                             \
    u64 seen = __atomic_load_n(place, __ATOMIC_RELAXED);                                                     \
    while ((i64)value IS_BETTER(i64) seen &&                                                                 \
           !__atomic_compare_exchange_n(place, &seen, value, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {}      \
  }
LM_ATOMIC_EXTREME(minsi, <)
LM_ATOMIC_EXTREME(maxsi, >)

LM_INLINE void lm_atomic_addi_u64(u64 *place, u64 value) { __atomic_fetch_add(place, value, __ATOMIC_RELAXED); }
