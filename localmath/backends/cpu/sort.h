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
  typedef struct {                                                                                                    \
    lm_pairs_##K from, other;                                                                                         \
    u64 *counts;                                                                                                      \
    i64 n, large, *starts;                                                                                            \
    K mask;                                                                                                           \
    u32 last, *next_digit;                                                                                            \
    int across, parts, shift;                                                                                         \
  } lm_splitting_##K;                                                                                                 \
                                                                                                                      \
  static void lm_find_varying_##K(const void *context, i64 part) {                                                    \
    const lm_splitting_##K s = *(const lm_splitting_##K *)context;                                                    \
    K varying = 0;                                                                                                    \
    for (i64 k = s.n * part / s.parts, end = s.n * (part + 1) / s.parts; k < end; ++k)                                \
      varying |= s.from.keys[k] ^ s.from.keys[0];                                                                     \
    s.counts[part * LM_SPLIT] = varying;                                                                              \
  }                                                                                                                   \
                                                                                                                      \
  static void lm_count_digits_##K(const void *context, i64 part) {                                                    \
    const lm_splitting_##K s = *(const lm_splitting_##K *)context;                                                    \
    u32 mine[LM_SPLIT] = {0};                                                                                         \
    for (i64 k = s.n * part / s.parts, end = s.n * (part + 1) / s.parts; k < end; ++k)                                \
      ++mine[s.from.keys[k] >> s.shift & s.last];                                                                     \
    for (int digit = 0; digit < LM_SPLIT; ++digit) s.counts[part * LM_SPLIT + digit] = mine[digit];                   \
  }                                                                                                                   \
                                                                                                                      \
  static void lm_distribute_##K(const void *context, i64 part) {                                                      \
    const lm_splitting_##K s = *(const lm_splitting_##K *)context;                                                    \
    u32 next[LM_SPLIT];                                                                                               \
    for (int digit = 0; digit < LM_SPLIT; ++digit) next[digit] = (u32)s.counts[part * LM_SPLIT + digit];              \
    for (i64 k = s.n * part / s.parts, end = s.n * (part + 1) / s.parts; k < end; ++k) {                              \
      const K key = s.from.keys[k];                                                                                   \
      const u32 place = next[key >> s.shift & s.last]++;                                                              \
      __builtin_prefetch(s.other.keys + place + 64 / sizeof(K), 1);                                                   \
      __builtin_prefetch(s.other.values + place + 16, 1);                                                             \
      s.other.keys[place] = key;                                                                                      \
      s.other.values[place] = s.from.values[k];                                                                       \
    }                                                                                                                 \
  }                                                                                                                   \
                                                                                                                      \
  /* Digits differ in size, so each thread takes the next one. */                                                     \
  static void lm_finish_digits_##K(const void *context, i64 part __attribute__((unused))) {                           \
    const lm_splitting_##K s = *(const lm_splitting_##K *)context;                                                    \
    for (u32 digit; (digit = __atomic_fetch_add(s.next_digit, 1, __ATOMIC_RELAXED)) < LM_SPLIT;) {                    \
      const i64 begin = s.starts[digit], count = s.starts[digit + 1] - begin;                                         \
      if (count <= s.large)                                                                                           \
        lm_finish_##K(lm_skip_##K(s.other, begin), lm_skip_##K(s.from, begin), count, s.mask, !s.across);             \
    }                                                                                                                 \
  }                                                                                                                   \
                                                                                                                      \
  static void lm_split_##K(const lm_arguments *arguments, lm_pairs_##K from, lm_pairs_##K other, u64 *counts, i64 n,  \
                           K mask, int across, int threads) {                                                         \
    const i64 small = 32768;                                                                                          \
    if (n <= small) {                                                                                                 \
      lm_finish_##K(from, other, n, mask, across);                                                                    \
      return;                                                                                                         \
    }                                                                                                                 \
    const int parts = (int)lm_min(threads, n / 8192);                                                                 \
    i64 starts[LM_SPLIT + 1], start = 0;                                                                              \
    u32 next_digit = 0;                                                                                               \
    lm_splitting_##K s = {from, other, counts, n, n, starts, mask, 0, &next_digit, across, parts, 0};                 \
    lm_parallel(arguments, lm_find_varying_##K, &s, parts);                                                           \
    K varying = 0;                                                                                                    \
    for (int part = 0; part < parts; ++part) varying |= (K)counts[part * LM_SPLIT];                                   \
    s.shift = (int)lm_max(lm_bit_length(varying & mask) - LM_SPLIT_BITS, 0);                                          \
    s.last = (u32)(mask >> s.shift) & (LM_SPLIT - 1);                                                                 \
    lm_parallel(arguments, lm_count_digits_##K, &s, parts);                                                           \
    for (int digit = 0; digit < LM_SPLIT; ++digit) {                                                                  \
      starts[digit] = start;                                                                                          \
      for (int part = 0; part < parts; ++part) {                                                                      \
        const i64 count = (i64)counts[part * LM_SPLIT + digit];                                                       \
        counts[part * LM_SPLIT + digit] = (u64)start;                                                                 \
        start += count;                                                                                               \
      }                                                                                                               \
    }                                                                                                                 \
    starts[LM_SPLIT] = n;                                                                                             \
    lm_parallel(arguments, lm_distribute_##K, &s, parts);                                                             \
    if (s.shift) s.large = lm_max(small, n / lm_min(4 * parts, LM_SPLIT / 2)); /* never an even share */              \
    lm_parallel(arguments, lm_finish_digits_##K, &s, parts);                                                          \
    for (int digit = 0; digit < LM_SPLIT; ++digit) {                                                                  \
      const i64 begin = starts[digit], count = starts[digit + 1] - begin;                                             \
      if (count <= s.large) continue;                                                                                 \
      lm_split_##K(arguments, lm_skip_##K(other, begin), lm_skip_##K(from, begin), counts, count, mask, !across, parts); \
    }                                                                                                                 \
  }                                                                                                                   \
                                                                                                                      \
  static void lm_sort_##K(const lm_arguments *arguments, K *keys, u32 *values, K *spare_keys, u32 *spare_values,      \
                          u64 *spare, i64 n, int bits, int threads) {                                                 \
    const lm_pairs_##K from = {keys, values}, other = {spare_keys, spare_values};                                     \
    lm_split_##K(arguments, from, other, spare, n, (K)-1 >> (8 * (int)sizeof(K) - bits), 0, threads);                 \
  }
