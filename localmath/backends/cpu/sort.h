/* A stable radix sort of keys with their values. One parallel pass splits on the highest bits that vary; each part then
   fits a cache, and one thread finishes it. A part too large for one thread is split again by all of them. */
#define LM_SPLIT_BITS 8
#define LM_SPLIT (1 << LM_SPLIT_BITS)
#define LM_FINISH_BITS 11
#define LM_FEW 24

LM_INLINE int lm_bit_length(u64 x) { return x ? 64 - __builtin_clzll(x) : 0; }

#define LM_SORT(K)                                                                                                    \
  typedef struct { K *keys; u32 *values; } lm_pairs_##K;                                                              \
                                                                                                                      \
  LM_INLINE lm_pairs_##K lm_skip_##K(lm_pairs_##K pairs, i64 n) {                                                     \
    return (lm_pairs_##K){pairs.keys + n, pairs.values + n};                                                          \
  }                                                                                                                   \
                                                                                                                      \
  static void lm_insertion_sort_##K(lm_pairs_##K from, lm_pairs_##K to, i64 n, K mask) {                              \
    for (i64 k = 0; k < n; ++k) {                                                                                     \
      const K key = from.keys[k];                                                                                     \
      const u32 value = from.values[k];                                                                               \
      i64 hole = k;                                                                                                   \
      for (; hole > 0 && (to.keys[hole - 1] & mask) > (key & mask); --hole) {                                         \
        to.keys[hole] = to.keys[hole - 1];                                                                            \
        to.values[hole] = to.values[hole - 1];                                                                        \
      }                                                                                                               \
      to.keys[hole] = key;                                                                                            \
      to.values[hole] = value;                                                                                        \
    }                                                                                                                 \
  }                                                                                                                   \
                                                                                                                      \
  static void lm_count_sort_##K(lm_pairs_##K from, lm_pairs_##K to, i64 n, int shift, int width) {                    \
    const u32 last = (1u << width) - 1;                                                                               \
    u32 next[last + 1], start = 0;                                                                                    \
    __builtin_memset(next, 0, sizeof next);                                                                           \
    for (i64 k = 0; k < n; ++k) ++next[from.keys[k] >> shift & last];                                                 \
    for (u32 digit = 0; digit <= last; ++digit) {                                                                     \
      const u32 count = next[digit];                                                                                  \
      next[digit] = start;                                                                                            \
      start += count;                                                                                                 \
    }                                                                                                                 \
    for (i64 k = 0; k < n; ++k) {                                                                                     \
      const K key = from.keys[k];                                                                                     \
      const u32 place = next[key >> shift & last]++;                                                                  \
      to.keys[place] = key;                                                                                           \
      to.values[place] = from.values[k];                                                                              \
    }                                                                                                                 \
  }                                                                                                                   \
                                                                                                                      \
  /* One thread sorts `from` by the bits of `mask`. The result is in `other` if `across`, else in `from`. It counts   \
     on enough leading bits that few keys share them, which leaves an insertion sort almost nothing to do. */         \
  static void lm_finish_##K(lm_pairs_##K from, lm_pairs_##K other, i64 n, K mask, int across) {                       \
    K varying = 0;                                                                                                    \
    for (i64 k = 0; k < n; ++k) varying |= from.keys[k] ^ from.keys[0];                                               \
    const int bits = lm_bit_length(varying & mask);                                                                   \
    lm_pairs_##K sorted = from, spare = other;                                                                        \
    if (n > LM_FEW && bits) {                                                                                         \
      const int width = (int)lm_min(lm_min(bits, 2 * LM_FINISH_BITS), lm_bit_length((u64)n) + 4), shift = bits - width; \
      const int low = width > LM_FINISH_BITS ? width / 2 : width;                                                     \
      lm_count_sort_##K(from, other, n, shift, low);                                                                  \
      if (low < width) lm_count_sort_##K(other, from, n, shift + low, width - low);                                   \
      else sorted = other, spare = from;                                                                              \
      for (i64 k = 0; shift && k + LM_FEW < n; k += LM_FEW) {                                                         \
        const K lead = (sorted.keys[k] & mask) >> shift;                                                              \
        if ((sorted.keys[k + LM_FEW] & mask) >> shift != lead) continue;                                              \
        i64 begin = k, end = k + LM_FEW;                                                                              \
        while (begin > 0 && (sorted.keys[begin - 1] & mask) >> shift == lead) --begin;                                \
        while (end < n && (sorted.keys[end] & mask) >> shift == lead) ++end;                                          \
        lm_finish_##K(lm_skip_##K(sorted, begin), lm_skip_##K(spare, begin), end - begin, mask, 0);                   \
        k = end - LM_FEW;                                                                                             \
      }                                                                                                               \
    }                                                                                                                 \
    if (bits || across) lm_insertion_sort_##K(sorted, across ? other : from, n, mask);                                \
  }                                                                                                                   \
                                                                                                                      \
  static void lm_split_##K(lm_pairs_##K from, lm_pairs_##K other, u64 *counts, i64 n, K mask, int across, int parts) { \
    const i64 small = 32768;                                                                                          \
    if (n <= small) {                                                                                                 \
      lm_finish_##K(from, other, n, mask, across);                                                                    \
      return;                                                                                                         \
    }                                                                                                                 \
    K varying = 0;                                                                                                    \
    _Pragma("omp parallel for num_threads(parts) schedule(static) reduction(| : varying)")                            \
    for (i64 k = 0; k < n; ++k) varying |= from.keys[k] ^ from.keys[0];                                               \
    const int shift = (int)lm_max(lm_bit_length(varying & mask) - LM_SPLIT_BITS, 0);                                  \
    const u32 last = (u32)(mask >> shift) & (LM_SPLIT - 1);                                                           \
    _Pragma("omp parallel for num_threads(parts) schedule(static)")                                                   \
    for (int part = 0; part < parts; ++part) {                                                                        \
      u32 mine[LM_SPLIT] = {0};                                                                                       \
      for (i64 k = n * part / parts, end = n * (part + 1) / parts; k < end; ++k) ++mine[from.keys[k] >> shift & last]; \
      for (int digit = 0; digit < LM_SPLIT; ++digit) counts[part * LM_SPLIT + digit] = mine[digit];                   \
    }                                                                                                                 \
    i64 starts[LM_SPLIT + 1], start = 0;                                                                              \
    for (int digit = 0; digit < LM_SPLIT; ++digit) {                                                                  \
      starts[digit] = start;                                                                                          \
      for (int part = 0; part < parts; ++part) {                                                                      \
        const i64 count = (i64)counts[part * LM_SPLIT + digit];                                                       \
        counts[part * LM_SPLIT + digit] = (u64)start;                                                                 \
        start += count;                                                                                               \
      }                                                                                                               \
    }                                                                                                                 \
    starts[LM_SPLIT] = n;                                                                                             \
    _Pragma("omp parallel for num_threads(parts) schedule(static)")                                                   \
    for (int part = 0; part < parts; ++part) {                                                                        \
      u32 next[LM_SPLIT];                                                                                             \
      for (int digit = 0; digit < LM_SPLIT; ++digit) next[digit] = (u32)counts[part * LM_SPLIT + digit];              \
      for (i64 k = n * part / parts, end = n * (part + 1) / parts; k < end; ++k) {                                    \
        const K key = from.keys[k];                                                                                   \
        const u32 place = next[key >> shift & last]++;                                                                \
        __builtin_prefetch(other.keys + place + 64 / sizeof(K), 1);                                                   \
        __builtin_prefetch(other.values + place + 16, 1);                                                             \
        other.keys[place] = key;                                                                                      \
        other.values[place] = from.values[k];                                                                         \
      }                                                                                                               \
    }                                                                                                                 \
    const i64 large = shift ? lm_max(small, n / (4 * parts)) : n;                                                     \
    _Pragma("omp parallel for num_threads(parts) schedule(dynamic)")                                                  \
    for (int digit = 0; digit < LM_SPLIT; ++digit) {                                                                  \
      const i64 begin = starts[digit], count = starts[digit + 1] - begin;                                             \
      if (count <= large) lm_finish_##K(lm_skip_##K(other, begin), lm_skip_##K(from, begin), count, mask, !across);   \
    }                                                                                                                 \
    for (int digit = 0; digit < LM_SPLIT; ++digit) {                                                                  \
      const i64 begin = starts[digit], count = starts[digit + 1] - begin;                                             \
      if (count > large)                                                                                              \
        lm_split_##K(lm_skip_##K(other, begin), lm_skip_##K(from, begin), counts, count, mask, !across, parts);       \
    }                                                                                                                 \
  }                                                                                                                   \
                                                                                                                      \
  static void lm_sort_##K(K *keys, u32 *values, K *spare_keys, u32 *spare_values, u64 *spare, i64 n, int bits,        \
                          int threads) {                                                                              \
    const K mask = (K)-1 >> (8 * (int)sizeof(K) - bits);                                                              \
    lm_split_##K((lm_pairs_##K){keys, values}, (lm_pairs_##K){spare_keys, spare_values}, spare, n, mask, 0, threads); \
  }
