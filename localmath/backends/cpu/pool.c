/* The threads of the cpu backend: one pool for the process, which is never unloaded.

   A caller hires the first free workers, 64 at a time, so each of its kernels gets the same team. It offers runs of
   parts to a few of them, who do the same, and runs part 0. Then each takes back and runs whatever is still on offer,
   so it waits only for parts that have begun. Parts never wait for each other, and no result depends on the thread
   that runs one. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "float_mode.h"

enum {
  MOST_WORKERS = 1023,
  FAN_OUT = 8,           /* the workers that one thread offers parts to, wakes and waits for */
  STACK_BYTES = 4 << 20, /* a kernel with a large frame brings its own stack */
  PAGE_BYTES = 4096,
  LINE_BYTES = 128,      /* processors fetch lines in pairs */
  SPIN_NS = 400000,      /* a wait longer than this is worth the price of a sleep */
  KEEP_CPU_NS = 20000,   /* after this, a spinning worker lets any other thread have its CPU */
  RETRY_NS = 1000000000, /* between a refused thread and the next request */
};

typedef void part_function(const void *context, long long part);

/* One thread sleeps on it until another rings. */
struct bell {
  atomic_int asleep;
  pthread_mutex_t mutex;
  pthread_cond_t condition;
};

struct team {
  atomic_int backlog; /* the next of the parts for which there was no worker; whoever is free takes it */
  int parts;
  short members[MOST_WORKERS + 1]; /* the number of each part's worker */
};

/* Whoever has it runs `part`, and sees to the others before `end`. */
struct task {
  part_function *function;
  const void *context;
  struct team *team;
  int part, end;
  char has_backlog, is_crowded;
};

enum state { IDLE, OFFERED, RUNNING };

static struct worker {
  /* The offer: the one line that travels between a caller and a worker that is awake. */
  _Alignas(LINE_BYTES) atomic_int state;
  struct task task;

  _Alignas(LINE_BYTES) struct bell offered, finished;
  atomic_int barred_cpu; /* one more than the CPU that `bar_from_this_cpu` took away, or 0 */
  pthread_t thread;
} workers[MOST_WORKERS];

static struct {
  atomic_int size, cpus;
  atomic_int growing; /* a lock that nobody waits for */
  long long retry_at;
} pool;

static _Alignas(LINE_BYTES) atomic_ullong hired_workers[(MOST_WORKERS + 63) / 64]; /* a bit for each */

static long long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000ll + time.tv_nsec;
}

static int least(int a, int b) { return a < b ? a : b; }

static void relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

/* Affinity. */

#ifdef __linux__
static atomic_uchar chosen_cpus[CPU_SETSIZE];

/* A new thread inherits the CPUs of the one that made it, which may have been pinned. Workers are the process's. */
static void give_cpus(pthread_t thread) {
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu)
    if (chosen_cpus[cpu]) CPU_SET(cpu, &cpus);
  if (CPU_COUNT(&cpus) || !sched_getaffinity(getpid(), sizeof cpus, &cpus))
    pthread_setaffinity_np(thread, sizeof cpus, &cpus);
}

/* Linux often wakes a thread on its waker's CPU, above all in a virtual machine, and leaves it queued there for some
   milliseconds while another CPU idles. */
static void bar_from_this_cpu(struct worker *worker) {
  const int cpu = sched_getcpu();
  cpu_set_t cpus;
  if (worker->barred_cpu || cpu < 0 || pthread_getaffinity_np(worker->thread, sizeof cpus, &cpus)) return;
  if (!CPU_ISSET(cpu, &cpus) || CPU_COUNT(&cpus) < 2) return;
  CPU_CLR(cpu, &cpus);
  if (!pthread_setaffinity_np(worker->thread, sizeof cpus, &cpus)) worker->barred_cpu = cpu + 1;
}

static void lift_bar(struct worker *self) {
  cpu_set_t cpus;
  if (!self->barred_cpu || sched_getaffinity(0, sizeof cpus, &cpus)) return;
  CPU_SET(self->barred_cpu - 1, &cpus);
  sched_setaffinity(0, sizeof cpus, &cpus);
  self->barred_cpu = 0;
}

static void choose_cpus(const int *cpus, int count) {
  for (int k = 0; k < count; ++k)
    if (cpus[k] < CPU_SETSIZE) chosen_cpus[cpus[k]] = 1;
}

static void give_name(pthread_t thread) { pthread_setname_np(thread, "localmath"); }
#else
static void give_cpus(pthread_t thread) { (void)thread; }
static void bar_from_this_cpu(struct worker *worker) { (void)worker; }
static void lift_bar(struct worker *self) { (void)self; }
static void choose_cpus(const int *cpus, int count) { (void)cpus, (void)count; }
static void give_name(pthread_t thread) { (void)thread; }
#endif

/* Waiting. */

static int spin_until(struct worker *worker, enum state wanted, long long patience, int yields) {
  for (long long start = 0;;) {
    for (int turn = 0; turn < 64; ++turn) {
      if (atomic_load_explicit(&worker->state, memory_order_acquire) == (int)wanted) return 1;
      relax();
    }
    const long long time = now();
    if (!start) start = time;
    if (time - start > patience) return 0;
    if (yields && time - start > KEEP_CPU_NS) sched_yield();
  }
}

/* Whoever sets the state looks at `asleep` afterwards, so either it rings or this sees the state. */
static void sleep_unless(struct worker *worker, enum state wanted, struct bell *bell) {
  bell->asleep = 1;
  if (worker->state == (int)wanted) {
    bell->asleep = 0;
    return;
  }
  pthread_mutex_lock(&bell->mutex);
  while (bell->asleep) pthread_cond_wait(&bell->condition, &bell->mutex);
  pthread_mutex_unlock(&bell->mutex);
}

static void ring(struct bell *bell) {
  pthread_mutex_lock(&bell->mutex);
  bell->asleep = 0;
  pthread_mutex_unlock(&bell->mutex);
  pthread_cond_signal(&bell->condition);
}

/* Working. */

static int take_offer(struct worker *worker, enum state becomes) {
  int expected = OFFERED;
  return atomic_compare_exchange_strong(&worker->state, &expected, becomes);
}

static void perform(const struct task task) {
  struct worker *helpers[FAN_OUT];
  int count = 0;
  const int step = (task.end - task.part - 1 + FAN_OUT - 1) / FAN_OUT;
  for (int part = task.part + 1; part < task.end; part += step) {
    struct worker *const helper = helpers[count++] = &workers[task.team->members[part]];
    helper->task = task;
    helper->task.part = part;
    helper->task.end = least(part + step, task.end);
    atomic_store_explicit(&helper->state, OFFERED, memory_order_release);
  }
  if (count) atomic_thread_fence(memory_order_seq_cst); /* one for all the offers, so that their lines travel at once */
  for (int k = 0; k < count; ++k) {
    if (!helpers[k]->offered.asleep) continue;
    bar_from_this_cpu(helpers[k]);
    ring(&helpers[k]->offered);
  }

  task.function(task.context, task.part);
  if (task.has_backlog)
    for (int part; (part = task.team->backlog++) < task.team->parts;) task.function(task.context, part);
  for (int k = 0; k < count; ++k)
    if (helpers[k]->state == OFFERED && take_offer(helpers[k], IDLE)) perform(helpers[k]->task);

  /* With more threads than CPUs, the one that is awaited may need this CPU. */
  const long long patience = task.is_crowded ? KEEP_CPU_NS : SPIN_NS;
  for (int k = 0; k < count; ++k)
    while (!spin_until(helpers[k], IDLE, patience, 0)) sleep_unless(helpers[k], IDLE, &helpers[k]->finished);
}

static void *serve(void *argument) {
  struct worker *const self = argument;
  lm_enter_default_mode();
  for (;;) {
    lift_bar(self);
    if (!spin_until(self, OFFERED, SPIN_NS, 1)) {
      sleep_unless(self, OFFERED, &self->offered);
    } else if (take_offer(self, RUNNING)) {
      perform(self->task);
      atomic_exchange(&self->state, IDLE); /* a locked instruction on x86, so it fences streamed stores too */
      if (self->finished.asleep) ring(&self->finished);
    }
  }
  return NULL;
}

/* Hiring. */

static int start(struct worker *worker) {
  memset(worker, 0, sizeof *worker); /* in a forked child it holds the parent's */
  worker->offered = worker->finished = (struct bell){0, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
  pthread_attr_t attributes;
  if (pthread_attr_init(&attributes)) return 0;
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);

  /* It inherits this mask. Signals go to the program's own threads, but a fault must still reach its handler. */
  sigset_t blocked, before;
  sigfillset(&blocked);
  const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
  for (int k = 0; k < 4; ++k) sigdelset(&blocked, faults[k]);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  const int started = !pthread_create(&worker->thread, &attributes, serve, worker);
  pthread_sigmask(SIG_SETMASK, &before, NULL);

  pthread_attr_destroy(&attributes);
  if (started) give_cpus(worker->thread), give_name(worker->thread);
  return started;
}

/* Whether the pool has a worker of this number, once it has tried to add one. */
static int grow_to(int number) {
  if (number >= MOST_WORKERS || atomic_exchange(&pool.growing, 1)) return 0;
  if (number == pool.size && now() >= pool.retry_at) {
    if (start(&workers[number]))
      pool.size = number + 1;
    else
      pool.retry_at = now() + RETRY_NS;
  }
  pool.growing = 0;
  return number < pool.size;
}

/* At most `wanted` workers, and their bits. Callers that run at once add workers only as far as there are CPUs. */
static int hire(int wanted, short *members, unsigned long long *bits) {
  int hired = 0;
  for (int first = 0, end; hired < wanted; first = end) {
    if (first >= pool.size && !((first < wanted || first < pool.cpus - 1) && grow_to(first))) break;
    const int word = first / 64;
    end = least(least(pool.size, first + wanted - hired), 64 * (word + 1));
    const unsigned long long asked = ~0ull >> (64 - (end - first)) << first % 64;
    unsigned long long won = asked & ~atomic_fetch_or_explicit(&hired_workers[word], asked, memory_order_acquire);
    for (bits[word] |= won; won; won &= won - 1) members[hired++] = (short)(64 * word + __builtin_ctzll(won));
  }
  return hired;
}

/* Calls `function` once for each part, and returns when all have ended. */
void lm_pool_run(part_function *function, const void *context, int parts) {
  enum { WORDS = sizeof hired_workers / sizeof *hired_workers };
  unsigned long long bits[WORDS] = {0};
  struct team team;
  const int size = 1 + hire(parts - 1, team.members + 1, bits);
  atomic_init(&team.backlog, size);
  team.parts = parts;
  perform((struct task){function, context, &team, 0, size, size < parts, size > pool.cpus});
  for (int word = 0; word < WORDS; ++word)
    if (bits[word]) atomic_fetch_and_explicit(&hired_workers[word], ~bits[word], memory_order_release);
}

struct stretches {
  char *const *starts;
  long long count, bytes, parts;
};

static void touch(const void *context, long long part) {
  const struct stretches s = *(const struct stretches *)context;
  for (long long k = 0; k < s.count; ++k)
    for (long long at = s.bytes * part / s.parts; at < s.bytes * (part + 1) / s.parts; at += PAGE_BYTES)
      *(volatile char *)(s.starts[k] + at) = 0;
}

/* Each part writes to its share of some stretches of zeros, since a page goes near the CPU that first writes to it. */
void lm_pool_touch(char *const *starts, long long count, long long bytes, int parts) {
  lm_pool_run(touch, &(struct stretches){starts, count, bytes, parts}, parts);
}

/* `usable` threads can run at once. New workers may run on `cpus`; with none, where the main thread may. */
void lm_pool_configure(int usable, const int *cpus, int count) {
  pool.cpus = usable;
  choose_cpus(cpus, count);
}

/* A fork copies no thread but its own, which was in no call of the pool. */
static void forget_workers(void) {
  pool.size = pool.growing = pool.retry_at = 0;
  memset(hired_workers, 0, sizeof hired_workers);
}

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_workers); }
