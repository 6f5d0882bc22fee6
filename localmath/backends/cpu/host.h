typedef void lm_part_function(const void *context, i64 part);

typedef struct lm_arguments {
  void **buffers;    /* in the order of the manifest */
  int (*poll)(void); /* may be null; asked now and then between the rounds of a repeat, and stops the law if nonzero */
  double *seconds;   /* may be null; each stage's time is added to its entry */
  void (*call)(void *, int); /* makes one of the manifest's calls, which only a rank's code has */
  void (*pool)(lm_part_function *, const void *, int); /* runs the parts of a kernel; if null, OpenMP or a loop does */
  char *stacks; /* LM_STACK_BYTES for each thread, at a multiple of 16; if null, kernels use the threads' own */
#ifdef LM_IN_PYTHON
  const int *stop; /* may be null; it takes the place of `poll` on a thread that may not call that */
  void *network;   /* the first argument of `call` */
#endif
} lm_arguments;

/* One call of an entry. Python's code runs in the mode that the caller had, and may change it. */
typedef struct lm_execution {
  const lm_arguments *arguments;
  lm_float_mode callers_mode;
  double since, due;
} lm_execution;

LM_INLINE i64 lm_execute(i64 (*steps)(lm_execution *), const lm_arguments *arguments) {
  lm_execution execution = {arguments, lm_enter_default_mode(), 0, 0};
  const i64 ok = steps(&execution);
  lm_restore_mode(execution.callers_mode);
  return ok;
}

#ifdef LM_IN_PYTHON
LM_INLINE void lm_call_back(lm_execution *execution, int number) {
  lm_restore_mode(execution->callers_mode);
  execution->arguments->call(execution->arguments->network, number);
  execution->callers_mode = lm_enter_default_mode();
}
#endif

/* Calls a function for each part, in any order and on any threads. */
LM_INLINE void lm_parallel(const lm_arguments *arguments, lm_part_function *function, const void *context, int parts) {
  if (parts == 1) {
    function(context, 0);
  } else if (arguments->pool) {
    arguments->pool(function, context, parts);
  } else {
#ifdef _OPENMP
#pragma omp parallel for num_threads(parts) schedule(static)
#endif
    for (int part = 0; part < parts; ++part) {
      const lm_float_mode mode = lm_enter_default_mode();
      lm_part_function *const volatile opaque = function;
      opaque(context, part);
      lm_restore_mode(mode);
    }
  }
}

#define LM_ON_OWN_STACK(NAME, FUNCTION)                                                          \
  static void NAME(const void *context, i64 part) {                                              \
    char *const stacks = ((const lm_arguments *)context)->stacks;                                \
    if (stacks) lm_call_on_stack(stacks + (part + 1) * LM_STACK_BYTES, FUNCTION, context, part); \
    else FUNCTION(context, part);                                                                \
  }

LM_INLINE double lm_clock(clockid_t which) {
  struct timespec now;
  clock_gettime(which, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

LM_INLINE void lm_mark(lm_execution *execution, int stage) {
  if (!execution->arguments->seconds) return;
  const double now = lm_clock(CLOCK_MONOTONIC);
  if (stage >= 0) execution->arguments->seconds[stage] += now - execution->since;
  execution->since = now;
}

#ifndef CLOCK_MONOTONIC_COARSE
#define CLOCK_MONOTONIC_COARSE CLOCK_MONOTONIC
#endif

#ifdef LM_IN_PYTHON
#include <pthread.h>
/* Only the main thread runs signal handlers. Any other may outlive the interpreter, and must not call into it. */
const pthread_t *lm_main_thread;
#define LM_MAY_POLL pthread_equal(pthread_self(), *lm_main_thread)
#define LM_MUST_STOP(ARGUMENTS) ((ARGUMENTS)->stop && __atomic_load_n((ARGUMENTS)->stop, __ATOMIC_RELAXED))

const i64 lm_stack_bytes = LM_STACK_BYTES;
const int lm_uses_threads = LM_USES_THREADS;
#else
#define LM_MAY_POLL 1
#define LM_MUST_STOP(ARGUMENTS) 0
#endif

LM_INLINE int lm_interrupted(lm_execution *execution) {
  if (!execution->arguments->poll) return 0;
  const double now = lm_clock(CLOCK_MONOTONIC_COARSE), was_due = execution->due;
  if (now < was_due) return 0;
  execution->due = now + 0.05;
  if (was_due == 0) return 0;
  if (!LM_MAY_POLL) return LM_MUST_STOP(execution->arguments);
  lm_restore_mode(execution->callers_mode);
  const int interrupted = execution->arguments->poll();
  execution->callers_mode = lm_enter_default_mode();
  return interrupted;
}

#define LM_ATOMIC_EXTREME(NAME, IS_BETTER)                                                                   \
  LM_INLINE void lm_atomic_##NAME##_u64(u64 *place, u64 value) {                                             \
    u64 seen = __atomic_load_n(place, __ATOMIC_RELAXED);                                                     \
    while ((i64)value IS_BETTER(i64) seen &&                                                                 \
           !__atomic_compare_exchange_n(place, &seen, value, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {}      \
  }
LM_ATOMIC_EXTREME(minsi, <)
LM_ATOMIC_EXTREME(maxsi, >)

LM_INLINE u64 lm_atomic_addi_u64(u64 *place, u64 value) { return __atomic_fetch_add(place, value, __ATOMIC_RELAXED); }
