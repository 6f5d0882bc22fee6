"""Times the twelve workloads on a GPU, beside other libraries. tools/gpu_check runs it."""
