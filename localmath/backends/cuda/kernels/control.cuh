// What surrounds an execution, on one thread: parameters, dependencies and the latch stay on the device, and a report
// lies in the host's memory. The numbers are those of dialects/manifest.py and runtime/cuda/tickets.py.

enum { LM_OK, LM_FAILURE, LM_ITEM, LM_ACTUAL, LM_REPORTED_REFUSAL };  // words of a status and of a report
enum { LM_REFUSAL, LM_LATCHED };                                      // words of `control`
enum { LM_ADMITTED, LM_BY_LATCH, LM_BY_DEPENDENCY };
constexpr long long LM_INTERRUPTED = -1;

static __device__ void lm_admit(long long *status, long long *control, long long refusal) {
  if (control[LM_LATCHED]) refusal = LM_BY_LATCH;
  control[LM_REFUSAL] = refusal;
  status[LM_OK] = refusal == LM_ADMITTED;
}

extern "C" __global__ void lm_begin(long long *status, long long *control, long long refusal) {
  lm_admit(status, control, refusal);
}

extern "C" __global__ void lm_require(long long *status, long long *control, const long long *report) {
  if (report[LM_OK] || control[LM_REFUSAL] != LM_ADMITTED) return;
  control[LM_REFUSAL] = LM_BY_DEPENDENCY;
  status[LM_OK] = 0;
}

// A launch copies its arguments, so the host may go on to the next execution's parameters at once.
extern "C" __global__ void lm_store(long long *words, long long a, long long b, long long c, long long d, long long e,
                                    long long f, long long g, long long h) {
  const long long given[] = {a, b, c, d, e, f, g, h};
  for (int position = 0; position < 8; position++) words[position] = given[position];
}

extern "C" __global__ void lm_store_success(long long *word, const long long *report) { *word = report[LM_OK] != 0; }

static __device__ void lm_break_off(long long *status, long long repeat_word) {
  if (status[LM_OK]) status[LM_FAILURE] = LM_INTERRUPTED;
  status[LM_OK] = status[repeat_word] = 0;
}

extern "C" __global__ void lm_interrupt(long long *status, long long repeat_word) { lm_break_off(status, repeat_word); }

// It also begins the next execution, which spares that one a launch.
extern "C" __global__ void lm_end(long long *status, long long *control, long long *report, long long latch) {
  const long long ok = status[LM_OK], refusal = control[LM_REFUSAL];
  report[LM_OK] = ok;
  if (ok) return;
  for (int word = LM_FAILURE; word < LM_REPORTED_REFUSAL; word++) report[word] = status[word];
  report[LM_REPORTED_REFUSAL] = refusal;
  if (latch && refusal == LM_ADMITTED && status[LM_FAILURE] != LM_INTERRUPTED) control[LM_LATCHED] = 1;
  lm_admit(status, control, LM_ADMITTED);
}
