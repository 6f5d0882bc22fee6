/* Exclusive prefix sums of data[0..n), with the total stored at data[n]. */
static void lm_scan(u64 *data, u64 *sums, i64 n, int threads) {
  const int parts = n < 65536 ? 1 : threads;
  sums[0] = 0;
  if (parts > 1) {
#pragma omp parallel for num_threads(parts) schedule(static)
    for (int part = 0; part < parts; ++part) {
      u64 sum = 0;
      for (i64 k = n * part / parts, end = n * (part + 1) / parts; k < end; ++k) sum += data[k];
      sums[part + 1] = sum;
    }
    for (int part = 1; part < parts; ++part) sums[part] += sums[part - 1];
  }
#pragma omp parallel for num_threads(parts) schedule(static) if (parts > 1)
  for (int part = 0; part < parts; ++part) {
    u64 sum = sums[part];
    for (i64 k = n * part / parts, end = n * (part + 1) / parts; k < end; ++k) {
      const u64 entry = data[k];
      data[k] = sum;
      sum += entry;
    }
    if (part == parts - 1) data[n] = sum;
  }
}
