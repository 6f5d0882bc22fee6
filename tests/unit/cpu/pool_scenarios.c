/* Drives the pool alone: `pool_scenarios NAME [ROUNDS]`. The counts are plain memory, for ThreadSanitizer to watch. */
#include "pool.c"

#include <assert.h>
#include <stdlib.h>
#include <sys/wait.h>

static int rounds = 200;

static void count(const void *context, long long part) { ++((int *)context)[part]; }

static void run_counted(int parts) {
  int counts[256] = {0};
  lm_pool_run(count, counts, parts);
  for (int part = 0; part < 256; ++part) assert(counts[part] == (part < parts));
}

static void *run_many(void *seed) {
  unsigned state = (unsigned)(size_t)seed;
  for (int round = 0; round < rounds; ++round) {
    run_counted(rand_r(&state) % 100 ? 2 + rand_r(&state) % 5 : 256);
    if (rand_r(&state) % 50 == 0) usleep(1000); /* so that workers fall asleep */
  }
  return NULL;
}

static void callers(void) {
  pthread_t threads[4];
  for (size_t k = 0; k < 4; ++k) pthread_create(&threads[k], NULL, run_many, (void *)k);
  for (size_t k = 0; k < 4; ++k) pthread_join(threads[k], NULL);
  assert(pool.size == 255);
}

/* No part ends before all have begun, so the caller can take none back. Workers end last, and must wake it. */
struct meeting {
  atomic_int arrived;
  pthread_t threads[4];
  int blocks_interrupts[4];
};

static void meet(const void *context, long long part) {
  struct meeting *meeting = (struct meeting *)context;
  for (++meeting->arrived; meeting->arrived < 4;) usleep(100);
  if (part) usleep(1000);
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, NULL, &mask);
  meeting->threads[part] = pthread_self();
  meeting->blocks_interrupts[part] = sigismember(&mask, SIGINT);
}

static struct meeting met(void) {
  struct meeting meeting = {0};
  lm_pool_run(meet, &meeting, 4);
  return meeting;
}

static void same_threads(void) {
  for (int round = 0; round < 10; ++round) {
    const struct meeting meeting = met();
    for (int part = 0; part < 4; ++part) {
      assert(pthread_equal(meeting.threads[part], part ? workers[part - 1].thread : pthread_self()));
      assert(meeting.blocks_interrupts[part] == (part > 0));
    }
    if (round % 2) usleep(2000);
  }
}

/* As many as a large machine has, which their leaders wake and wait for. */
static atomic_int arrived;
static void meet_all(const void *context, long long part) {
  for (++arrived; arrived < 200;) usleep(1000);
  ((pthread_t *)context)[part] = pthread_self();
}

static void large_team(void) {
  for (int round = 0; round < 3; ++round, usleep(2000)) {
    pthread_t threads[200];
    arrived = 0;
    lm_pool_run(meet_all, threads, 200);
    for (int part = 1; part < 200; ++part) assert(pthread_equal(threads[part], workers[part - 1].thread));
  }
}

static atomic_int stopped;
static void stop(int number) {
  for (stopped = number;;) pause();
}

static void stopped_worker(void) {
  met();
  while (!workers[0].offered.asleep) usleep(1000);
  usleep(50000);
  signal(SIGBUS, stop);
  pthread_kill(workers[0].thread, SIGBUS);
  while (!stopped) usleep(1000);
  for (int round = 0; round < rounds; ++round) run_counted(round % 2 ? 4 : 100);
}

static void *run_for_ever(void *unused) {
  for (;;) run_counted(4);
  return unused;
}

static void forks(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, run_for_ever, NULL);
  for (int round = 0, status; round < 10; ++round) {
    if (!fork()) alarm(60), met(), _exit(0);
    assert(wait(&status) > 0 && status == 0);
  }
}

int main(int count, char **words) {
  if (count > 2) rounds = atoi(words[2]);
  alarm(300);
  lm_pool_configure(4, NULL, 0);
#define SCENARIO(name) if (!strcmp(words[1], #name)) return name(), 0;
  SCENARIO(callers) SCENARIO(same_threads) SCENARIO(large_team) SCENARIO(stopped_worker) SCENARIO(forks)
  return 2;
}
