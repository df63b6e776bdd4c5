"""Times processes in alternating slices, so that a change in the machine's speed affects all of them equally.

A worker repeats its workload until it is killed, and calls `progress.report_progress` after each unit.
"""

import contextlib
import json
import math
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from typing import Any, Self

from experiments.markdown import ROOT

_SUBJECT_SLICE_SECONDS, _PEER_SLICE_SECONDS = 2.0, 1.0  # The peers divide their slice among them.


class SlicedProcess:
    """A command, with its child processes, that is suspended except during `run_slice`.

    Attributes:
        seconds: The total duration of its slices.
        reports: Each JSON line of its output, with the value of `seconds` at which it arrived.
    """

    def __init__(self, *command: object) -> None:
        self.seconds, self.has_exited = 0.0, False
        self.reports: list[dict[str, Any]] = []
        self._lines: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._stderr = tempfile.TemporaryFile("w+")  # noqa: SIM115 (closed by `__exit__`)
        self._process = subprocess.Popen(
            [*map(str, command)], stdout=subprocess.PIPE, stderr=self._stderr, text=True, cwd=ROOT, process_group=0
        )
        self._send_signal(signal.SIGSTOP)
        self._reader = threading.Thread(target=self._read_lines)
        self._reader.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self._send_signal(signal.SIGKILL)
        self._reader.join()
        self._stderr.close()

    @property
    def rate(self) -> float:
        """Examples/s of a worker, from its first report to its last."""
        first, *others = self.reports
        return sum(report["examples"] for report in others) / (others[-1]["seconds"] - first["seconds"])

    def run_slice(self, duration: float) -> None:
        """Returns early if the process exits. Exits with the process's stderr if it fails."""
        start_time = time.perf_counter()
        self._send_signal(signal.SIGCONT)
        with contextlib.suppress(queue.Empty):
            while not self.has_exited and (timeout := start_time + duration - time.perf_counter()) > 0:
                if line := self._lines.get(timeout=timeout):
                    self.reports.append(json.loads(line) | {"seconds": self.seconds + time.perf_counter() - start_time})
                else:
                    self.has_exited = True
        self._send_signal(signal.SIGSTOP)
        self.seconds += time.perf_counter() - start_time
        if self.has_exited and self._process.returncode:
            self._stderr.seek(0)
            sys.exit(f"{self._process.args!r} exited with status {self._process.returncode}:\n{self._stderr.read()}")

    def run_until_report(self, report_count: int) -> None:
        while len(self.reports) < report_count and not self.has_exited:
            self.run_slice(0.1)

    def _read_lines(self) -> None:
        """Queues each line of the output, and "" once the process has exited."""
        with self._process:
            for line in self._process.stdout or ():
                self._lines.put(line)
        self._lines.put("")

    def _send_signal(self, signal_number: int) -> None:
        if not self.has_exited:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal_number)


def run_side_by_side(subject: SlicedProcess, peers: Sequence[SlicedProcess], unit_count: float = math.inf) -> None:
    """Alternates until `subject` exits or has timed `unit_count` units. Each of `peers` is a worker."""
    for worker in [*peers, subject] if unit_count < math.inf else peers:
        worker.run_until_report(1)
    while not subject.has_exited and len(subject.reports) <= unit_count:
        subject.run_slice(_SUBJECT_SLICE_SECONDS)
        for peer in peers:
            peer.run_slice(_PEER_SLICE_SECONDS / len(peers))
    for peer in peers:
        peer.run_until_report(2)
