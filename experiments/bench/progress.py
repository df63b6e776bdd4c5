"""The worker's side of `time_slicing`. It needs only the standard library, since PyTorch may be in another Python."""

import json
import resource
from collections.abc import Callable
from typing import NoReturn


def report_progress(example_count: float) -> None:
    """Reports one completed unit of work, and the peak memory in GiB. The first report ends the warm-up."""
    peak_memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(json.dumps({"examples": example_count, "peak_memory": peak_memory}), flush=True)


def repeat_workload(run_unit: Callable[[], object], example_count: int) -> NoReturn:
    while True:
        run_unit()
        report_progress(example_count)
