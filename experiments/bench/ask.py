"""Measures indexing and questions at several corpus sizes: python -m experiments.bench.ask [MODEL [MEGABYTES...]]"""

import itertools
import json
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil

import mmn_tf
from mmn_tf.cli.ask import DEFAULT_MODEL
from mmn_tf.documents.index import IndexCache
from mmn_tf.runtime import start_tensorflow

CORPUS_MEGABYTES = (1, 10, 100)
QUESTION_MEGABYTES = 10
_PARAGRAPHS_PER_FILE, _QUESTION_COUNT = 50, 100


def measure_ask(model: str = DEFAULT_MODEL, corpus_megabytes: Sequence[int] = CORPUS_MEGABYTES) -> dict[str, float]:
    """Returns each size's indexing seconds and peak added GB, and milliseconds for a question at `QUESTION_MEGABYTES`.

    A corpus is SQuAD's training paragraphs (about 14 MB), repeated as needed. Each measurement has its own process.
    """
    examples = mmn_tf.read_examples("squad:train")
    paragraphs = list(dict.fromkeys(example.passage for example in examples))
    questions = [example.question for example in examples[:: len(examples) // _QUESTION_COUNT]]
    figures: dict[str, float] = {}
    # A forkserver child has its own peak memory; a spawned one inherits this process's.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), max_tasks_per_child=1) as pool:
        for megabytes in corpus_megabytes:
            with tempfile.TemporaryDirectory() as directory:
                _write_corpus(paragraphs, megabytes, Path(directory))
                seconds, memory = pool.submit(_measure_indexing, directory).result()
                figures |= {f"index_{megabytes}mb_seconds": seconds, f"index_{megabytes}mb_memory": memory}
                if megabytes == QUESTION_MEGABYTES:
                    figures |= pool.submit(_measure_questions, model, directory, questions).result()
    return figures


def _write_corpus(paragraphs: Sequence[str], megabytes: int, output_directory: Path) -> None:
    remaining_bytes = megabytes * 10**6
    for index, batch in enumerate(itertools.batched(itertools.cycle(paragraphs), _PARAGRAPHS_PER_FILE, strict=True)):
        remaining_bytes -= (output_directory / f"{index}.txt").write_bytes("\n\n".join(batch).encode())
        if remaining_bytes <= 0:
            return


def _measure_indexing(directory: str) -> tuple[float, float]:
    IndexCache().load_index(__file__)  # Imports the libraries.
    initial_bytes, start_time = psutil.Process().memory_info().rss, time.perf_counter()
    IndexCache().load_index(directory)
    seconds = time.perf_counter() - start_time
    return seconds, (1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - initial_bytes) / 2**30


def _measure_questions(model: str, directory: str, questions: Sequence[str]) -> dict[str, float]:
    """Times `reader.ask`, including its check that the files are unchanged."""
    start_tensorflow()
    reader, milliseconds = mmn_tf.load(model), []
    reader.ask(questions[0], directory)
    for question in questions[1:]:
        start_time = time.perf_counter()
        reader.ask(question, directory)
        milliseconds.append(1000 * (time.perf_counter() - start_time))
    return {"question_median_ms": statistics.median(milliseconds), "question_max_ms": max(milliseconds)}


if __name__ == "__main__":
    model_name = sys.argv[1] if len(sys.argv) > 1 else DEFAULT_MODEL
    print(json.dumps(measure_ask(model_name, list(map(int, sys.argv[2:])) or CORPUS_MEGABYTES)))
