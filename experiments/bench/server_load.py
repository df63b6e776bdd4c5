"""Sends concurrent requests to `mmn serve` on loopback.

As a worker: python -m experiments.bench.server_load MODEL QUESTIONS.jsonl
"""

import asyncio
import itertools
import json
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import aiohttp
import psutil

from experiments.bench.progress import report_progress

CLIENT_COUNT = 16
_MEMORY_SAMPLE_COUNT = 10

type Case = tuple[dict[str, Any], str]  # A record and its expected answer.


def run_load_test(
    model: str, cases: Sequence[Case], request_count: int, on_response: Callable[[], object] = lambda: None
) -> dict[str, Any]:
    """Sends one question in each request, in random order, from clients that run on the server's cores.

    `serve_memory` is the server's resident GiB after each tenth of the requests.
    """
    shuffled = itertools.cycle(random.Random(0).sample(cases, len(cases)))
    command = [sys.executable, "-m", "mmn_tf", "serve", model, "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr is not None
            url = next(line.split()[1] for line in server.stderr if line.startswith("Serving ")) + ":predict"
            return asyncio.run(_generate_load(url, shuffled, request_count, psutil.Process(server.pid), on_response))
        finally:
            server.terminate()


async def _generate_load(
    url: str, cases: Iterator[Case], request_count: int, server: psutil.Process, on_response: Callable[[], object]
) -> dict[str, Any]:
    cases = itertools.islice(cases, request_count)
    latencies: list[float] = []
    agreements: list[bool] = []  # One for each request that succeeded.
    memory: list[float] = []

    async def run_client(session: aiohttp.ClientSession) -> None:
        for record, expected_answer in cases:
            request_time = time.perf_counter()
            try:
                async with session.post(url, json={"instances": [record]}, raise_for_status=True) as response:
                    agreements.append((await response.json())["predictions"][0]["answer"] == expected_answer)
                on_response()
            except (aiohttp.ClientError, TimeoutError) as error:
                print(f"A request failed: {error!r}", file=sys.stderr)
            latencies.append(time.perf_counter() - request_time)
            if len(latencies) * _MEMORY_SAMPLE_COUNT >= (len(memory) + 1) * request_count:
                memory.append(server.memory_info().rss / 2**30)

    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*(run_client(session) for _ in range(CLIENT_COUNT)))
    percentiles = statistics.quantiles(latencies, n=100)
    return {
        "serve_requests": request_count,
        "serve_failures": request_count - len(agreements),
        "serve_agreement": 100 * sum(agreements) / request_count,
        "serve_median_ms": 1000 * percentiles[49],
        "serve_p99_ms": 1000 * percentiles[98],
        "serve_memory": memory,
    }


if __name__ == "__main__":
    lines = Path(sys.argv[2]).read_text("utf-8").splitlines()
    run_load_test(sys.argv[1], [(json.loads(line), "") for line in lines], sys.maxsize, lambda: report_progress(1))
