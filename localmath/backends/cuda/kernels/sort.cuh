// One pass of a stable radix sort: count each block's digits, sum the counts down the blocks, then move the entries.
// `counts` has a row of LM_DIGITS entries per block.

constexpr int LM_DIGITS = LM_THREADS;  // a thread looks after one digit
constexpr int LM_COLUMNS = 8;          // digits that one block of lm_sort_offsets sums: one sector of a row

template <class Key>
static __device__ unsigned lm_digit(Key key, long long shift, long long width) {
  return (unsigned)(key >> shift) & ((1u << width) - 1);
}

static __device__ int lm_tile_length(lm_share share, long long tile) {
  return share.end - tile < LM_TILE ? (int)(share.end - tile) : LM_TILE;
}

// All of a thread's entries are on their way before it uses one.
template <class T>
static __device__ __forceinline__ void lm_load_tile(T (&mine)[LM_ROUNDS], const T *entries, int length) {
#pragma unroll
  for (int round = 0; round < LM_ROUNDS; round++)
    mine[round] = lm_place_in_tile(round) < length ? entries[lm_place_in_tile(round)] : 0;
}

template <class Key>
static __device__ void lm_sort_count(const Key *keys, unsigned *counts, long long count, long long shift,
                                     long long width) {
  __shared__ unsigned seen[LM_DIGITS];
  const lm_share share = lm_share_of(count, gridDim.x);
  if (share.begin >= share.end) return;
  seen[threadIdx.x] = 0;
  __syncthreads();
  for (long long tile = share.begin; tile < share.end; tile += LM_TILE) {
    const int length = lm_tile_length(share, tile);
    Key key[LM_ROUNDS];
    lm_load_tile(key, keys + tile, length);
#pragma unroll
    for (int round = 0; round < LM_ROUNDS; round++)
      if (lm_place_in_tile(round) < length) atomicAdd(&seen[lm_digit(key[round], shift, width)], 1u);
  }
  __syncthreads();
  counts[blockIdx.x * LM_DIGITS + threadIdx.x] = seen[threadIdx.x];
}

// Replaces each count by the sum of its column up to and including it. `grid` is that of the other two kernels.
extern "C" __global__ void __launch_bounds__(LM_THREADS)
lm_sort_offsets(unsigned *counts, const long long *status, long long word, long long grid) {
  constexpr int SEGMENTS = LM_THREADS / LM_COLUMNS;
  __shared__ unsigned of_segment[SEGMENTS][LM_COLUMNS];
  const int rows = lm_share_of(status[word], grid).blocks;
  if (rows <= 1) return;
  const int segment = threadIdx.x / LM_COLUMNS, column = threadIdx.x % LM_COLUMNS;
  const int length = (rows + SEGMENTS - 1) / SEGMENTS;
  const int begin = segment * length, end = begin + length < rows ? begin + length : rows;
  unsigned *of_digit = counts + blockIdx.x * LM_COLUMNS + column;

  unsigned sum = 0;
  for (int row = begin; row < end; row++) sum += of_digit[row * LM_DIGITS];
  of_segment[segment][column] = sum;
  __syncthreads();
  sum = 0;
  for (int earlier = 0; earlier < segment; earlier++) sum += of_segment[earlier][column];
  for (int row = begin; row < end; row++) {
    sum += of_digit[row * LM_DIGITS];
    of_digit[row * LM_DIGITS] = sum;
  }
}

// How many earlier entries of this warp have the same digit. Every lane calls it; one without an entry gives LM_DIGITS.
static __device__ unsigned lm_rank_in_warp(unsigned digit, unsigned *seen) {
  const unsigned peers = __match_any_sync(LM_ALL_LANES, digit);
  const unsigned lower_peers = peers & ((1u << threadIdx.x % 32) - 1);
  unsigned in_earlier_rounds = 0;
  if (lower_peers == 0 && digit < LM_DIGITS) in_earlier_rounds = atomicAdd(&seen[digit], (unsigned)__popc(peers));
  return __shfl_sync(LM_ALL_LANES, in_earlier_rounds, __ffs(peers) - 1) + __popc(lower_peers);
}

// A tile is sorted in shared memory first, so that neighbouring threads store to neighbouring addresses.
template <class Key>
static __device__ void lm_sort_move(const Key *keys, const int *values, Key *new_keys, int *new_values,
                                    const unsigned *counts, long long count, long long shift, long long width) {
  __shared__ Key tile_keys[LM_TILE];
  __shared__ int tile_values[LM_TILE];
  __shared__ unsigned of_warp[LM_WARPS][LM_DIGITS];
  __shared__ unsigned displacement[LM_DIGITS];  // from a place in the sorted tile to one in the result
  const lm_share share = lm_share_of(count, gridDim.x);
  if (share.begin >= share.end) return;
  const int warp = threadIdx.x / 32, my_digit = threadIdx.x;

  unsigned unused;
  unsigned next = lm_sum_before(counts[(share.blocks - 1) * LM_DIGITS + my_digit], unused);
  if (blockIdx.x > 0) next += counts[(blockIdx.x - 1) * LM_DIGITS + my_digit];

  for (long long tile = share.begin; tile < share.end; tile += LM_TILE) {
    const int length = lm_tile_length(share, tile);
    for (int other = 0; other < LM_WARPS; other++) of_warp[other][my_digit] = 0;
    Key key[LM_ROUNDS];
    int value[LM_ROUNDS];
    unsigned rank[LM_ROUNDS];
    lm_load_tile(key, keys + tile, length);
    lm_load_tile(value, values + tile, length);
    __syncthreads();

#pragma unroll
    for (int round = 0; round < LM_ROUNDS; round++) {
      const int place = lm_place_in_tile(round);
      const unsigned digit = place < length ? lm_digit(key[round], shift, width) : LM_DIGITS;
      rank[round] = place / 32 * 32 < length ? lm_rank_in_warp(digit, of_warp[warp]) : 0;
    }
    __syncthreads();

    unsigned in_tile = 0;
    for (int other = 0; other < LM_WARPS; other++) in_tile += of_warp[other][my_digit];
    unsigned start = lm_sum_before(in_tile, unused);
    displacement[my_digit] = next - start;
    next += in_tile;
    for (int other = 0; other < LM_WARPS; other++) {
      const unsigned in_warp = of_warp[other][my_digit];
      of_warp[other][my_digit] = start;
      start += in_warp;
    }
    __syncthreads();

#pragma unroll
    for (int round = 0; round < LM_ROUNDS; round++) {
      const int place = lm_place_in_tile(round);
      if (place >= length) continue;
      const unsigned sorted = of_warp[warp][lm_digit(key[round], shift, width)] + rank[round];
      tile_keys[sorted] = key[round];
      tile_values[sorted] = value[round];
    }
    __syncthreads();

    for (int place = threadIdx.x; place < length; place += LM_THREADS) {
      const unsigned target = displacement[lm_digit(tile_keys[place], shift, width)] + place;
      new_keys[target] = tile_keys[place];
      new_values[target] = tile_values[place];
    }
  }
}

template <class Key>
static __device__ void lm_sort_copy(const Key *keys, const int *values, Key *new_keys, int *new_values,
                                    long long count) {
  const lm_share share = lm_share_of(count, gridDim.x);
  for (long long entry = share.begin + threadIdx.x; entry < share.end; entry += LM_THREADS) {
    new_keys[entry] = keys[entry];
    new_values[entry] = values[entry];
  }
}

extern "C" __global__ void __launch_bounds__(LM_THREADS)
lm_sort_count_32(const unsigned *keys, unsigned *counts, const long long *status, long long word, long long shift,
                 long long width) {
  lm_sort_count(keys, counts, status[word], shift, width);
}

extern "C" __global__ void __launch_bounds__(LM_THREADS)
lm_sort_count_64(const unsigned long long *keys, unsigned *counts, const long long *status, long long word,
                 long long shift, long long width) {
  lm_sort_count(keys, counts, status[word], shift, width);
}

extern "C" __global__ void __launch_bounds__(LM_THREADS)
lm_sort_move_32(const unsigned *keys, const int *values, unsigned *new_keys, int *new_values, const unsigned *counts,
                const long long *status, long long word, long long shift, long long width) {
  lm_sort_move(keys, values, new_keys, new_values, counts, status[word], shift, width);
}

extern "C" __global__ void __launch_bounds__(LM_THREADS)
lm_sort_move_64(const unsigned long long *keys, const int *values, unsigned long long *new_keys, int *new_values,
                const unsigned *counts, const long long *status, long long word, long long shift, long long width) {
  lm_sort_move(keys, values, new_keys, new_values, counts, status[word], shift, width);
}

extern "C" __global__ void __launch_bounds__(LM_THREADS)
lm_sort_copy_32(const unsigned *keys, const int *values, unsigned *new_keys, int *new_values, const long long *status,
                long long word) {
  lm_sort_copy(keys, values, new_keys, new_values, status[word]);
}

extern "C" __global__ void __launch_bounds__(LM_THREADS)
lm_sort_copy_64(const unsigned long long *keys, const int *values, unsigned long long *new_keys, int *new_values,
                const long long *status, long long word) {
  lm_sort_copy(keys, values, new_keys, new_values, status[word]);
}
