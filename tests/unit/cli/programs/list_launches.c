/* Prints the kernels that an exported header launches, each with its number of arguments. */
#include <stdio.h>
#include <string.h>

#include "sieve.h"

int main(void) {
  const sieve_step *entries[] = {sieve_setup, sieve_run};
  for (int entry = 0; entry < 2; ++entry)
    for (const sieve_step *step = entries[entry]; step->kind; ++step)
      if (step->kind == 'k') printf("%s %d\n", step->kernel, step->buffer_count + step->integer_count);
  return strcmp(sieve_buffers[SIEVE_STATUS_BUFFER].role, "status") || !sieve_failures[0].code;
}
