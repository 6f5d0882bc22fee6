/* Uses two exported laws without Python, and prints what the test compares. */
#include <stdio.h>
#include <stdlib.h>

#include "sieve.h"
#include "smooth.h"

int main(void) {
  float u[64];
  for (int i = 0; i < 64; ++i) u[i] = (float)(i * i % 17);
  char *ring = malloc(SMOOTH_WORKSPACE_BYTES + 1);
  smooth_arguments smooth = {.u = u, .dt = 0.1f};
  if (smooth_setup(&smooth, ring + 1, NULL) || smooth_run(&smooth, ring + 1, NULL)) return 1;
  for (int i = 0; i < 64; ++i) printf("%a%c", u[i], i < 63 ? ' ' : '\n');

  int32_t label[5] = {10, 11, 12, 13, 14}, owner[5] = {0, 1, 2, -1, 0};
  double mass[5] = {0, 0.1, 3, 1, 2}, total[2] = {0, 0};
  void *workspace = malloc(SIEVE_WORKSPACE_BYTES);
  sieve_arguments sieve = {.grain_label = label, .grain_mass = mass, .owner = owner, .double_ = total, .scale = 2};
  sieve_failure failure;
  if (sieve_setup(&sieve, workspace, &failure) != SIEVE_OUT_OF_RANGE) return 2;
  printf("%s %lld\n", failure.contract, (long long)failure.item);

  owner[2] = 1;
  if (sieve_setup(&sieve, workspace, &failure)) return 3;
  sieve.scale = 11;
  if (sieve_run(&sieve, workspace, &failure) != SIEVE_PARAMETER) return 4;
  sieve.scale = -1;
  if (sieve_run(&sieve, workspace, &failure) != SIEVE_ASSERTION || total[0] || total[1]) return 5;
  printf("%s, at item %lld of %s\n", failure.message, (long long)failure.item, failure.stage);

  sieve.scale = 2;
  if (sieve_run(&sieve, workspace, &failure) != SIEVE_OK) return 6;
  const sieve_collections found = sieve_collections_in(workspace);
  printf("%a %a\n", total[0], total[1]);
  for (int k = 0; k < found.heavy_count[0]; ++k) printf("%d ", found.heavy[k]);
  free(workspace);
  free(ring);
  return 0;
}
