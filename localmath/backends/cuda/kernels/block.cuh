// What scan and sort share. A block owns a run of whole tiles, so that no block ever waits for another.

constexpr int LM_THREADS = 256;
constexpr int LM_WARPS = LM_THREADS / 32;
constexpr int LM_ROUNDS = 8;  // entries of a tile per thread
constexpr int LM_TILE = LM_THREADS * LM_ROUNDS;
constexpr unsigned LM_ALL_LANES = 0xffffffffu;

struct lm_share {
  long long begin, end;  // this block's entries
  int blocks;            // how many blocks have any
};

static __device__ lm_share lm_share_of(long long count, long long grid) {
  const long long tiles = (count + LM_TILE - 1) / LM_TILE;
  const long long length = (tiles > grid ? (tiles + grid - 1) / grid : 1) * LM_TILE;
  const long long begin = blockIdx.x * length;
  return {begin, begin + length < count ? begin + length : count, (int)((count + length - 1) / length)};
}

// Where a thread's entry of one round lies in a tile: each warp reads one stretch, 32 neighbours at a time.
static __device__ int lm_place_in_tile(int round) {
  return threadIdx.x / 32 * (32 * LM_ROUNDS) + round * 32 + threadIdx.x % 32;
}

// The sum of `value` over the block's earlier threads; `total` is that over all of them. Every thread calls it.
template <class T>
static __device__ T lm_sum_before(T value, T &total) {
  __shared__ T of_warp[LM_WARPS];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  T inclusive = value;
  for (int distance = 1; distance < 32; distance *= 2) {
    const T earlier = __shfl_up_sync(LM_ALL_LANES, inclusive, distance);
    if (lane >= distance) inclusive += earlier;
  }
  if (lane == 31) of_warp[warp] = inclusive;
  __syncthreads();
  T before = inclusive - value;
  total = 0;
  for (int other = 0; other < LM_WARPS; other++) {
    if (other < warp) before += of_warp[other];
    total += of_warp[other];
  }
  __syncthreads();  // the next call writes `of_warp` again
  return before;
}
