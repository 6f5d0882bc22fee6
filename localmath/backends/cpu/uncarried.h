/* Where an item computes sqrt(f[j]) and sqrt(f[j + 1]), GCC would carry one to the next item, and not vectorise. */
#if !defined(__clang__) && __GNUC__ >= 12
#pragma GCC optimize("no-tree-pre")
#endif
