/* Makes a rank's calls. Each is a list of instructions, which runtime/ranks/wire.py writes as 64-bit words. */

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef int64_t i64;
typedef uintptr_t handle; /* an int in some MPI libraries and a pointer in others, which travel alike in a register */

enum { BLOCKS = 10 };
typedef struct { i64 *at, words; } lm_block;

typedef struct {
  int (*send)(const void *, int, handle, int, int, handle, void *);
  int (*receive)(void *, int, handle, int, int, handle, void *);
  int (*wait)(void *, void *);
  int (*allgather)(const void *, int, handle, void *, int, handle, handle);
  int (*allreduce)(const void *, void *, int, handle, handle, handle);
  int (*alltoall)(const void *, int, handle, void *, int, handle, handle);
  handle comm, word, maximum;
  void (*host)(int); /* runs one of Python's actions; with -1, ends the job */
  const i64 *status;
  i64 **calls;
  i64 messages, bytes, collectives;
  lm_block blocks[BLOCKS];
} lm_network;

enum { END, COPY, SEND, RECEIVE, WAIT, GATHER, AGREE, HOST, REGROUP };
enum { OK, FAILURE, INTERRUPTED = -1 }; /* as in dialects/manifest.py */

#include "rosters.h"

#define AT(word) ((void *)(uintptr_t)(word))

/* Each run has an offset in `to`, one in `from`, and a number of scalars. A constant width makes memcpy one move. */
static inline __attribute__((always_inline)) void copy_runs(const i64 *op, i64 width) {
  const i64 *run = AT(op[3]), runs = op[4], to_step = op[5], from_step = op[6];
  for (i64 r = 0; r < runs; r++, run += 3) {
    char *to = (char *)AT(op[1]) + run[0];
    const char *from = (const char *)AT(op[2]) + run[1];
    const i64 count = run[2];
    if (to_step == width && from_step == width && count > 16) {
      memcpy(to, from, count * width);
    } else {
      for (i64 k = 0; k < count; k++) memcpy(to + k * to_step, from + k * from_step, width);
    }
  }
}

static void copy(const i64 *op) {
  switch (op[7]) {
    case 1: copy_runs(op, 1); break;
    case 2: copy_runs(op, 2); break;
    case 4: copy_runs(op, 4); break;
    default: copy_runs(op, 8);
  }
}

/* The words are the action that settles a failure, whether one success is enough, and where one is noted. */
static int agree(lm_network *net, const i64 *op) {
  const i64 failed = !net->status[OK];
  i64 any = 0, *passed = AT(op[3]);
  if (*passed || (failed && net->status[FAILURE] == INTERRUPTED)) return 0; /* the job is about to be aborted */
  net->collectives++;
  const int error = net->allreduce(&failed, &any, 1, net->word, net->maximum, net->comm);
  if (!error && any) net->host((int)op[1]);
  *passed = op[2] && !any;
  return error;
}

void lm_play(lm_network *net, const i64 *op) {
  i64 ignored[16]; /* room for any library's MPI_Status */
  for (int error = 0; op[0] != END; op += 8) {
    switch (op[0]) {
      case COPY: copy(op); break;
      case SEND:
        error = net->send(AT(op[1]), (int)op[2], net->word, (int)op[3], 0, net->comm, AT(op[4]));
        net->messages++;
        net->bytes += 8 * op[2];
        break;
      case RECEIVE: error = net->receive(AT(op[1]), (int)op[2], net->word, (int)op[3], 0, net->comm, AT(op[4])); break;
      case WAIT: error = net->wait(AT(op[1]), ignored); break;
      case GATHER:
        error = net->allgather(AT(op[1]), (int)op[2], net->word, AT(op[3]), (int)op[2], net->word, net->comm);
        net->collectives++;
        net->bytes += 8 * op[2] * op[4];
        break;
      case AGREE: error = agree(net, op); break;
      case REGROUP: error = regroup(net, AT(op[1]), op[2]); break;
      case HOST: net->host((int)op[1]); break;
    }
    if (error) {
      net->host(-1);
      return;
    }
  }
}

void lm_call(void *network, int number) { lm_play(network, ((lm_network *)network)->calls[number]); }
