// Barriers and warp exchanges on the host: each thread of a block is a fiber that runs until it must wait.
// A warp goes as far as it can before the next one starts, so that a missing barrier shows in one order or the other.

#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

// AddressSanitizer must be told when the stack changes. Without it these are null.
extern "C" __attribute__((weak)) void __sanitizer_start_switch_fiber(void **, const void *, unsigned long);
extern "C" __attribute__((weak)) void __sanitizer_finish_switch_fiber(void *, const void **, unsigned long *);

enum lm_state { LM_READY, LM_AT_WARP, LM_AT_BARRIER, LM_FINISHED };

struct lm_fiber {
  jmp_buf registers;  // unlike swapcontext, _longjmp makes no system call
  const void *stack;
  unsigned long stack_size;
  lm_state state;
  unsigned exchanges;
};

constexpr int LM_MOST_THREADS = 1024;

static lm_fiber lm_fibers[LM_MOST_THREADS], lm_scheduler;
static lm_thread *lm_running;
static const lm_argument *lm_running_arguments;
// Two sets in turn: a lane may offer its next value while its neighbours still read the last ones.
static unsigned long long lm_offered[2][LM_MOST_THREADS];

static void lm_arrive(lm_fiber *fiber, void *sanitizer_state) {
  if (!__sanitizer_finish_switch_fiber) return;
  if (fiber == &lm_scheduler)
    __sanitizer_finish_switch_fiber(sanitizer_state, nullptr, nullptr);
  else
    __sanitizer_finish_switch_fiber(sanitizer_state, &lm_scheduler.stack, &lm_scheduler.stack_size);
}

// `start` is given only for a fiber's first turn.
__attribute__((noinline, no_sanitize("address"))) static void lm_switch(lm_fiber *from, lm_fiber *to,
                                                                        ucontext_t *start = nullptr) {
  void *sanitizer_state = nullptr;
  if (!_setjmp(from->registers)) {
    if (__sanitizer_start_switch_fiber) __sanitizer_start_switch_fiber(&sanitizer_state, to->stack, to->stack_size);
    if (start) setcontext(start);
    _longjmp(to->registers, 1);
  }
  lm_arrive(from, sanitizer_state);
}

static void lm_wait(lm_state state) {
  lm_fibers[threadIdx.x].state = state;
  lm_switch(&lm_fibers[threadIdx.x], &lm_scheduler);
}

static void lm_serve_launches() {
  lm_arrive(&lm_fibers[threadIdx.x], nullptr);
  for (;;) {
    lm_running(lm_running_arguments);
    lm_wait(LM_FINISHED);
  }
}

static bool lm_resume(unsigned thread) {
  lm_fiber *fiber = &lm_fibers[thread];
  threadIdx.x = thread;
  if (fiber->stack) {
    lm_switch(&lm_scheduler, fiber);
    return true;
  }
  void *stack = mmap(nullptr, LM_STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  static ucontext_t start;
  if (stack == MAP_FAILED || getcontext(&start)) return false;
  fiber->stack = start.uc_stack.ss_sp = stack;
  fiber->stack_size = start.uc_stack.ss_size = LM_STACK_SIZE;
  makecontext(&start, lm_serve_launches, 0);
  lm_switch(&lm_scheduler, fiber, &start);
  return true;
}

// Lets go of the threads in a range that wait in one state, and counts them.
static int lm_release(lm_state state, int first, int count) {
  int released = 0;
  for (int thread = first; thread < first + count; thread++) {
    if (lm_fibers[thread].state != state) continue;
    lm_fibers[thread].state = LM_READY;
    released++;
  }
  return released;
}

static bool lm_run_warp(const lm_launch *launch, int warp) {
  const int first = warp * 32, lanes = launch->block - first < 32 ? launch->block - first : 32;
  for (;;) {
    for (int turn = 0; turn < lanes; turn++) {
      const unsigned thread = first + lm_in_order(launch, turn, lanes);
      if (lm_fibers[thread].state == LM_READY && !lm_resume(thread)) return false;
    }
    const int exchanging = lm_release(LM_AT_WARP, first, lanes);
    if (exchanging < lanes) return exchanging == 0;
  }
}

// Stricter than a GPU, where the outcome is undefined: a barrier that only some threads reach fails the launch.
static bool lm_run_as_fibers(const lm_launch *launch, lm_thread *thread) {
  const int warps = (launch->block + 31) / 32;
  lm_running = thread;
  lm_running_arguments = launch->arguments;
  for (int number = 0; number < launch->block; number++) {
    lm_fiber *fiber = &lm_fibers[number];
    if (fiber->stack && fiber->state != LM_FINISHED) {  // a failed launch left it inside its kernel
      munmap((void *)fiber->stack, fiber->stack_size);
      fiber->stack = nullptr;
    }
    fiber->state = LM_READY;
    fiber->exchanges = 0;
  }
  for (;;) {
    for (int turn = 0; turn < warps; turn++)
      if (!lm_run_warp(launch, lm_in_order(launch, turn, warps))) return false;
    const int waiting = lm_release(LM_AT_BARRIER, 0, launch->block);
    if (waiting < launch->block) return waiting == 0;
  }
}

static inline void __syncthreads() { lm_wait(LM_AT_BARRIER); }
static inline void __syncwarp() { lm_wait(LM_AT_WARP); }

// Gives what each lane of the warp offered. Masks are ignored: the whole warp takes part.
template <class T>
static const unsigned long long *lm_exchange(T value) {
  unsigned long long *offered = lm_offered[lm_fibers[threadIdx.x].exchanges++ % 2];
  offered[threadIdx.x] = 0;
  __builtin_memcpy(&offered[threadIdx.x], &value, sizeof value);
  __syncwarp();
  return offered + threadIdx.x / 32 * 32;
}

template <class T>
static T __shfl_sync(unsigned, T value, int lane) {
  __builtin_memcpy(&value, &lm_exchange(value)[lane & 31], sizeof value);
  return value;
}

template <class T>
static T __shfl_up_sync(unsigned mask, T value, unsigned distance) {
  const unsigned lane = threadIdx.x % 32;
  return __shfl_sync(mask, value, lane >= distance ? lane - distance : lane);
}

template <class T>
static T __shfl_down_sync(unsigned mask, T value, unsigned distance) {
  const unsigned lane = threadIdx.x % 32;
  return __shfl_sync(mask, value, lane + distance < 32 ? lane + distance : lane);
}

static inline unsigned __ballot_sync(unsigned, bool holds) {
  const unsigned long long *offered = lm_exchange(holds);
  unsigned lanes = 0;
  for (int lane = 0; lane < 32; lane++) lanes |= (unsigned)offered[lane] << lane;
  return lanes;
}

template <class T>
static unsigned __match_any_sync(unsigned, T value) {
  const unsigned long long *offered = lm_exchange(value);
  unsigned peers = 0;
  for (int lane = 0; lane < 32; lane++) peers |= (unsigned)(offered[lane] == offered[threadIdx.x % 32]) << lane;
  return peers;
}
