/* Loops without a bound. Only the thread that called the law can ask whether to stop, so it asks from inside its own
   loops, and while it waits for those of the others. */
typedef struct lm_watch {
  lm_execution *execution;
  u64 *status;
  lm_part_function *function;
  int parts, begun, ended;
  char *stack; /* a place on the calling thread's own stack, below all that is in use */
} lm_watch;

static __thread lm_watch *lm_watching;

static void lm_ask_caller(const void *context, i64 part __attribute__((unused))) {
  const lm_watch *const watch = context;
  if (!__atomic_load_n(&watch->status[LM_OK], __ATOMIC_RELAXED) || !lm_interrupted(watch->execution)) return;
  watch->status[LM_FAILURE] = (u64)LM_INTERRUPTED;
  __atomic_store_n(&watch->status[LM_OK], 0, __ATOMIC_RELAXED);
}

static __attribute__((cold, noinline)) lm_bool lm_goes_on(u64 *status, i64 item) {
  const lm_watch *const watch = lm_watching;
  if (watch) { /* Python must not run on a stack of the plan's */
    const u64 depth = (u64)__builtin_frame_address(0) - (u64)watch->execution->arguments->stacks;
    if (depth < (u64)LM_STACK_BYTES * (u64)watch->parts) lm_call_on_stack(watch->stack, lm_ask_caller, watch, 0);
    else lm_ask_caller(watch, 0);
  }
  return __atomic_load_n(&status[LM_OK], __ATOMIC_RELAXED) &&
         (i64)__atomic_load_n(&status[LM_PENDING], __ATOMIC_RELAXED) > item;
}

/* Parts begin in ascending order, so no loop waits for the failure of a part that has yet to run. */
static void lm_watched_parts(const void *context, i64 offered __attribute__((unused))) {
  lm_watch *const watch = (lm_watch *)context;
  const int is_caller = lm_watching == watch;
  if (is_caller) watch->stack = (char *)(((u64)__builtin_frame_address(0) - 4096) & ~(u64)15);
  for (int part; (part = __atomic_fetch_add(&watch->begun, 1, __ATOMIC_RELAXED)) < watch->parts;) {
    watch->function(watch->execution->arguments, part);
    __atomic_fetch_add(&watch->ended, 1, __ATOMIC_RELAXED);
  }
  if (!is_caller || !watch->execution->arguments->poll) return;
  for (double start = 0; __atomic_load_n(&watch->ended, __ATOMIC_RELAXED) < watch->parts;) {
    const double now = lm_clock(CLOCK_MONOTONIC);
    if (start == 0) start = now;
    if (now - start < 4e-4) continue;
    nanosleep(&(struct timespec){0, now - start < 0.01 ? 20000 : 500000}, 0);
    lm_ask_caller(watch, 0);
  }
}

/* As lm_parallel, on at most `threads` threads. */
static void lm_watched(lm_execution *execution, u64 *status, lm_part_function *function, int parts, int threads) {
  lm_watch watch = {execution, status, function, parts, 0, 0, 0}, *const outer = lm_watching;
  lm_watching = &watch;
  lm_parallel(execution->arguments, lm_watched_parts, &watch, threads);
  lm_watching = outer;
}
