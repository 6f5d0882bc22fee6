typedef struct { u64 *data, *sums; i64 n; int parts; } lm_scanning;

static void lm_sum_part(const void *context, i64 part) {
  const lm_scanning s = *(const lm_scanning *)context;
  u64 sum = 0;
  for (i64 k = s.n * part / s.parts, end = s.n * (part + 1) / s.parts; k < end; ++k) sum += s.data[k];
  s.sums[part + 1] = sum;
}

static void lm_scan_part(const void *context, i64 part) {
  const lm_scanning s = *(const lm_scanning *)context;
  u64 sum = s.sums[part];
  for (i64 k = s.n * part / s.parts, end = s.n * (part + 1) / s.parts; k < end; ++k) {
    const u64 entry = s.data[k];
    s.data[k] = sum;
    sum += entry;
  }
  if (part == s.parts - 1) s.data[s.n] = sum;
}

/* Exclusive prefix sums of data[0..n), with the total stored at data[n]. */
static void lm_scan(const lm_arguments *arguments, u64 *data, u64 *sums, i64 n, int threads) {
  const lm_scanning s = {data, sums, n, (int)lm_max(lm_min(n / 32768, threads), 1)};
  sums[0] = 0;
  if (s.parts > 1) lm_parallel(arguments, lm_sum_part, &s, s.parts);
  for (int part = 1; part < s.parts; ++part) sums[part] += sums[part - 1];
  lm_parallel(arguments, lm_scan_part, &s, s.parts);
}
