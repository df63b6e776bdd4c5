import contextlib
import sys
import time

import psutil
import pytest

from experiments.bench.time_slicing import SlicedProcess, run_side_by_side

WORKER = """
import time
from experiments.bench.progress import repeat_workload
repeat_workload(lambda: time.sleep(0.01), 3)
"""
PARENT = """
import json, subprocess, sys
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
print(json.dumps({"child": child.pid}), flush=True)
child.wait()
"""


def start_python(code):
    return SlicedProcess(sys.executable, "-c", code)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_command_runs_to_its_end_with_all_its_output_and_each_peer_has_a_rate():
    command = "for number in range(5000): print('{\"number\": %d}' % number)"
    with start_python(command) as subject, start_python(WORKER) as peer:
        run_side_by_side(subject, [peer])
    assert subject.has_exited and not peer.has_exited
    assert [report["number"] for report in subject.reports] == list(range(5000))
    assert peer.rate > 0


def test_a_worker_runs_for_the_requested_units():
    with start_python(WORKER) as subject:
        run_side_by_side(subject, [], unit_count=5)
    assert len(subject.reports) > 5


def test_rate_excludes_the_warm_up():
    with start_python("") as worker:
        worker.reports = [{"examples": count, "seconds": seconds} for count, seconds in [(99, 50), (8, 51), (4, 53)]]
    assert worker.rate == 4


def test_child_processes_are_suspended_between_slices_and_killed_at_the_end():
    with start_python(PARENT) as process:
        process.run_until_report(1)
        child = psutil.Process(process.reports[0]["child"])
        wait_until(lambda: child.status() == psutil.STATUS_STOPPED)
    with contextlib.suppress(psutil.NoSuchProcess):
        wait_until(lambda: child.status() == psutil.STATUS_ZOMBIE)


def test_a_failed_command_is_reported_with_its_stderr():
    code = "import sys; sys.exit('missing data')"
    with start_python(code) as process, pytest.raises(SystemExit, match="status 1:\nmissing data"):
        run_side_by_side(process, [])
