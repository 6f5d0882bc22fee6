// CUDA's names on the host, so that a C++ compiler takes the text that NVRTC takes. Threads run one at a time.
// It includes nothing: every law pays for the time that it takes to compile.

#define __global__ __attribute__((noinline, visibility("hidden")))
#define __device__
#define __forceinline__ inline
#define __shared__ static
#define __launch_bounds__(...)

struct lm_axes {
  unsigned x, y, z;
};
static lm_axes threadIdx, blockIdx, blockDim = {1, 1, 1}, gridDim = {1, 1, 1};

#define LM_ATOMIC(name, updated)                            \
  template <class T>                                        \
  static inline T name(T *address, T value) {               \
    const T old = *address;                                 \
    *address = (updated);                                   \
    return old;                                             \
  }
LM_ATOMIC(atomicAdd, old + value)
LM_ATOMIC(atomicMin, value < old ? value : old)
LM_ATOMIC(atomicMax, value > old ? value : old)
LM_ATOMIC(atomicAnd, old & value)
LM_ATOMIC(atomicOr, old | value)
LM_ATOMIC(atomicXor, old ^ value)

// In global memory a GPU flushes this one's subnormal operands and result to zero.
static inline float lm_flushed(float x) { return __builtin_fabsf(x) < 0x1p-126f ? x * 0 : x; }
static inline float atomicAdd(float *address, float value) {
  const float old = *address;
  *address = lm_flushed(lm_flushed(old) + lm_flushed(value));
  return old;
}

template <class T>
static inline T atomicCAS(T *address, T expected, T value) {
  const T old = *address;
  if (old == expected) *address = value;
  return old;
}

static inline void cudaGraphSetConditional(unsigned long long handle, unsigned value) { *(unsigned *)handle = value; }

#define __threadfence()
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll
#define __clzll __builtin_clzll
#define __ffs __builtin_ffs

#define LM_UNARY(name) extern "C" double name(double) noexcept; extern "C" float name##f(float) noexcept;
#define LM_BINARY(name) extern "C" double name(double, double) noexcept; extern "C" float name##f(float, float) noexcept;
LM_UNARY(fabs) LM_UNARY(floor) LM_UNARY(ceil) LM_UNARY(trunc) LM_UNARY(rint) LM_UNARY(sqrt)
LM_BINARY(copysign) LM_BINARY(fmod)
#define fma __builtin_fma
#define fmaf __builtin_fmaf

// Every argument of a kernel is a pointer or a 64-bit integer.
struct lm_argument {
  long long bits;
  template <class T>
  operator T() const {
    return (T)bits;
  }
};

struct lm_launch {
  long long grid, block, reverse;
  const lm_argument *arguments;
};

typedef void lm_thread(const lm_argument *);

static inline unsigned lm_in_order(const lm_launch *launch, long long turn, long long count) {
  return launch->reverse ? count - 1 - turn : turn;
}

// Both ways to run a block return whether it came to its end.
static inline bool lm_run_in_turn(const lm_launch *launch, lm_thread *thread) {
  alignas(64) static char stack[LM_STACK_SIZE];  // the calling thread's may be small
  const auto run_threads = [](const void *context, long long thread) {
    const lm_launch *launch = (const lm_launch *)context;
    for (long long turn = 0; turn < launch->block; turn++) {
      threadIdx.x = lm_in_order(launch, turn, launch->block);
      ((lm_thread *)thread)(launch->arguments);
    }
  };
  lm_call_on_stack(stack + sizeof stack, run_threads, launch, (long long)thread);
  return true;
}

static bool lm_run_grid(const lm_launch *launch, lm_thread *thread, bool run_block(const lm_launch *, lm_thread *)) {
  gridDim.x = launch->grid;
  blockDim.x = launch->block;
  const lm_float_mode mode = lm_enter_default_mode();
  bool ended = true;
  for (long long turn = 0; ended && turn < launch->grid; turn++) {
    blockIdx.x = lm_in_order(launch, turn, launch->grid);
    ended = run_block(launch, thread);
  }
  lm_restore_mode(mode);
  return ended;
}

#define LM_EMULATE(kernel, run_block, ...)                                            \
  static void lm_thread_of_##kernel(const lm_argument *word) { kernel(__VA_ARGS__); } \
  extern "C" bool lm_emulate_##kernel(const lm_launch *launch) {                      \
    return lm_run_grid(launch, lm_thread_of_##kernel, run_block);                     \
  }
