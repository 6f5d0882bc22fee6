// Exclusive prefix sums in two launches: each block adds up its share, then scans it from the earlier blocks' sum.

extern "C" __global__ void __launch_bounds__(LM_THREADS)
lm_scan_totals(const unsigned long long *data, unsigned long long *totals, const long long *status, long long word) {
  const lm_share share = lm_share_of(status[word], gridDim.x);
  if ((int)blockIdx.x + 1 >= share.blocks) return;  // nobody needs the last block's total
  unsigned long long mine = 0, total;
  for (long long entry = share.begin + threadIdx.x; entry < share.end; entry += LM_THREADS) mine += data[entry];
  lm_sum_before(mine, total);
  if (threadIdx.x == 0) totals[blockIdx.x] = total;
}

// One spare word per row keeps the threads of a warp on different banks when each walks its own row.
static __device__ int lm_padded(int place) { return place + place / LM_ROUNDS; }

extern "C" __global__ void __launch_bounds__(LM_THREADS)
lm_scan_shares(unsigned long long *data, const unsigned long long *totals, const long long *status, long long word) {
  __shared__ unsigned long long staged[LM_TILE + LM_THREADS];
  const long long count = status[word];
  const lm_share share = lm_share_of(count, gridDim.x);
  if (count == 0 && blockIdx.x == 0 && threadIdx.x == 0) data[0] = 0;
  if (share.begin >= share.end) return;

  unsigned long long carry = 0;
  if (blockIdx.x > 0) {
    unsigned long long mine = 0;
    for (unsigned block = threadIdx.x; block < blockIdx.x; block += LM_THREADS) mine += totals[block];
    lm_sum_before(mine, carry);
  }
  for (long long tile = share.begin; tile < share.end; tile += LM_TILE) {
    for (int round = 0; round < LM_ROUNDS; round++) {
      const int place = lm_place_in_tile(round);
      staged[lm_padded(place)] = tile + place < share.end ? data[tile + place] : 0;
    }
    __syncwarp();  // a warp's rows are the stretch that it loaded
    unsigned long long *row = staged + lm_padded(threadIdx.x * LM_ROUNDS);
    unsigned long long mine = 0, total;
    for (int column = 0; column < LM_ROUNDS; column++) mine += row[column];
    unsigned long long running = carry + lm_sum_before(mine, total);
    for (int column = 0; column < LM_ROUNDS; column++) {
      const unsigned long long value = row[column];
      row[column] = running;
      running += value;
    }
    __syncwarp();
    for (int round = 0; round < LM_ROUNDS; round++) {
      const int place = lm_place_in_tile(round);
      if (tile + place < share.end) data[tile + place] = staged[lm_padded(place)];
    }
    carry += total;
  }
  if (share.end == count && threadIdx.x == 0) data[count] = carry;
}
