import pytest

import localmath as lm


@pytest.fixture
def tuned():
    """`tuned(case, threads, **tuning)` runs a workload once. Gives its results, its ports' schedules and its C."""

    def tuned(case, threads, bind=lm.allocate, **tuning):
        prepared = case.prepare(bind=bind, threads=threads, tuning={"grain": 1} | tuning)
        prepared.run()
        report = lm.compilation_report(prepared)
        with open(report["artefacts"]["law.c"]) as source:
            kernels = source.read().partition("noinline")[2]
        return case.results(prepared), [port for stage in report["schedule"] for port in stage["ports"]], kernels

    return tuned
