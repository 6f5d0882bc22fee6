"""Ways to time work on a GPU."""

import time
from collections.abc import Callable
from typing import Any

from localmath.runtime.cuda.drivers.bindings import BindingsDriver

QUEUED = 16
"""Calls between two waits, so that the host's share of a call is hidden as it is in a real loop."""


def seconds_of(queue: Callable[[], Any], wait: Callable[[list[Any]], Any], budget: float) -> float:
    """The best time of one call that has been made before. A slow call is not queued many times."""
    best, calls, deadline = float("inf"), 1, time.perf_counter() + budget
    while True:
        start = time.perf_counter()
        wait([queue() for _ in range(calls)])
        best = min(best, (time.perf_counter() - start) / calls)
        if time.perf_counter() > deadline:
            return best
        calls = max(1, min(QUEUED, int(budget / 4 / best)))


def copy_bandwidth(size: int, budget: float) -> float:
    """Bytes read and written in a second by the driver's own device-to-device copy."""
    driver = BindingsDriver(0)
    with driver:
        source, target = driver.allocate(size), driver.allocate(size)
        arguments = ("cuMemcpyDtoDAsync", target.pointer, source.pointer, size, driver.queue)
        return 2 * size / seconds_of(lambda: driver.call(*arguments), lambda _: driver.synchronize(), budget)


def kernel_times(run: Callable[[], Any]) -> dict[str, tuple[int, float]]:
    """Each kernel's launches and seconds in one run, as the device reports them."""
    from torch import profiler

    with profiler.profile(activities=[profiler.ProfilerActivity.CUDA]) as profile:
        run()
    kernels = [kernel for kernel in profile.key_averages() if kernel.device_time_total]
    return {kernel.key: (kernel.count, kernel.device_time_total / 1e6) for kernel in kernels}
