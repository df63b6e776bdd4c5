"""Measurements of our code that need a process of their own: python -m experiments.bench.measurements NAME ARGUMENTS"""

import itertools
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import mmn_tf
from experiments.bench.progress import repeat_workload, report_progress
from mmn_tf import hardware
from mmn_tf.config import RunConfig, RuntimeOptions
from mmn_tf.datasets.sources import read_examples
from mmn_tf.evaluation.metrics import compute_metrics, get_primary_metric
from mmn_tf.evaluation.predictions import read_predictions
from mmn_tf.example import Example
from mmn_tf.runtime import configure_process, start_tensorflow
from mmn_tf.training.preparation import TrainingInputs, prepare_training_inputs
from mmn_tf.vectors.loading import DEFAULT_VECTORS

_SAMPLE_STRIDE = 8  # Rates in batches of 32 are timed on every eighth batch of the dev set.
_LARGE_BATCH_SIZE = 1024


def _prepare_inputs(model: str, family: str, run_directory: str) -> TrainingInputs:
    sources = {"train_data": f"{family}:train", "dev_data": f"{family}:dev", "vectors": DEFAULT_VECTORS}
    return prepare_training_inputs(RunConfig.from_flags({"model": model} | sources), Path(run_directory))


def warm_caches(model: str, family: str) -> dict[str, float]:
    """Fills the caches that `measure_start_up` reads."""
    with tempfile.TemporaryDirectory() as run_directory:
        _prepare_inputs(model, family, run_directory)
    return {}


def _create_trainer(prepared: TrainingInputs) -> Any:
    """The paper's recipe, as `mmn train` runs it."""
    start_tensorflow()
    from mmn_tf.training.loop import TrainingLoop
    from mmn_tf.training.strategy import create_strategy

    return TrainingLoop(prepared, create_strategy(), RuntimeOptions()).trainer


def measure_start_up(model: str, family: str) -> dict[str, float]:
    configure_process()
    start_time = time.perf_counter()
    with tempfile.TemporaryDirectory() as run_directory:
        prepared = _prepare_inputs(model, family, run_directory)
        measurements = {"preparation": time.perf_counter() - start_time}
        trainer = _create_trainer(prepared)
        next(trainer.enqueue_steps(0)).numpy()
        measurements["first_step"] = time.perf_counter() - start_time
    return measurements | {"input_pipeline": _measure_input_rate(trainer)}


def repeat_training(model: str, family: str, run_directory: str) -> None:
    """A worker. In bfloat16, oneDNN needs a long warm-up to compile its kernels."""
    configure_process()
    steps = _create_trainer(_prepare_inputs(model, family, run_directory)).enqueue_steps(0)
    from mmn_tf.training.trainer import read_results

    for step in itertools.islice(steps, 100 if hardware.has_native_bfloat16() else 10, None):
        report_progress(read_results([step])[0].example_count)


def _measure_input_rate(trainer: Any) -> float:
    """Examples/s from the input pipeline alone, as it feeds one GPU, over one epoch."""
    from mmn_tf.ops.backend import Backend
    from mmn_tf.training.input_pipeline import InputPipeline

    dataset = InputPipeline(trainer.data, trainer.preprocessor, Backend.CUDNN).build_dataset()
    start_time, shards = time.perf_counter(), iter(dataset.take(trainer.data.steps_per_epoch))
    example_count = len(next(shards).targets)
    hardware.configure_malloc()  # At the same point as in training.
    example_count += sum(len(shard.targets) for shard in shards)
    return example_count / (time.perf_counter() - start_time)


def measure_python(model: str, data: str) -> dict[str, float]:
    """`mmn_tf.load` in a process with TensorFlow's default settings."""
    reader, examples = mmn_tf.load(model), read_examples(data, None)
    measurements = {"python_one": _measure_latency(lambda e: reader.answer(e.passage, e.question, e.options), examples)}
    subset = list(itertools.chain.from_iterable(_sample_batches(examples)))
    measurements["python_batch"] = len(subset) / _measure_seconds(lambda: list(reader.stream(subset)))
    words = " ".join(dict.fromkeys(example.passage for example in examples)).split()
    for name, size in (("long", 1400), ("longer", 14000)):
        arguments = [" ".join(words[:size]), examples[0].question, examples[0].options]
        measurements[f"python_{name}"] = min(_measure_seconds(reader.answer, *arguments) for _ in range(2))
    return measurements


def repeat_prediction(model: str, path: str) -> None:
    """A worker that answers a JSON Lines file, with the settings of the `mmn` command."""
    start_tensorflow()
    reader, records = mmn_tf.load(model), [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]
    reader.answer_batch(records[:4])
    report_progress(4)
    repeat_workload(lambda: reader.answer_batch(records), len(records))


def measure_saved_model(export_directory: str, data: str, predictions: str) -> dict[str, float]:
    """The raw-text signature, in batches in the file's order, and its agreement with `mmn predict` on all of `data`."""
    import tensorflow as tf

    signature, examples = tf.saved_model.load(export_directory).signatures["serving_default"], read_examples(data, None)

    def predict_batch(batch: Sequence[Example]) -> list[str]:
        texts = {
            name: tf.constant([getattr(e, name) for e in batch]) for name in signature.structured_input_signature[1]
        }
        outputs = signature(**texts)
        return (
            [chr(ord("A") + i) for i in outputs["index"].numpy()]
            if "index" in outputs
            else [*map(bytes.decode, outputs["answer"].numpy())]
        )

    latency, batches = _measure_latency(lambda example: predict_batch([example]), examples), _sample_batches(examples)
    batch_rate = sum(map(len, batches)) / _measure_seconds(lambda: list(map(predict_batch, batches)))
    start_time, large_batches = time.perf_counter(), itertools.batched(examples, _LARGE_BATCH_SIZE, strict=False)
    answers = [answer for batch in large_batches for answer in predict_batch(batch)]
    file_rate = len(examples) / (time.perf_counter() - start_time)
    actual, expected = (
        {str(e.id): answer for e, answer in zip(examples, answers, strict=True)},
        read_predictions(Path(predictions)),
    )
    return {
        "saved_one": latency,
        "saved_batch": batch_rate,
        "saved_file": file_rate,
        "saved_agreement": 100 * statistics.fmean(actual[key] == expected[key] for key in actual),
        "saved_score_gap": get_primary_metric(compute_metrics(examples, actual))
        - get_primary_metric(compute_metrics(examples, expected)),
    }


def measure_matmul() -> dict[str, float]:
    """GFLOP/s of a large matmul on all cores: the limit for any implementation."""
    import tensorflow as tf

    multiply, size = tf.function(tf.matmul), 3000
    x = tf.ones([size, size])
    return {"float32": 2e-9 * size**3 / min(_measure_seconds(multiply, x, x) for _ in range(5))}


def _sample_batches(examples: list[Example]) -> list[tuple[Example, ...]]:
    return list(itertools.batched(examples, 32, strict=False))[::_SAMPLE_STRIDE]


def _measure_seconds(work: Callable[..., object], *arguments: object) -> float:
    start_time = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start_time


def _measure_latency(answer: Callable[[Example], object], examples: list[Example]) -> float:
    """Median milliseconds over a hundred different questions."""
    return 1000 * statistics.median(_measure_seconds(answer, e) for e in examples[:: len(examples) // 100])


if __name__ == "__main__":
    functions: dict[str, Callable[..., Any]] = {
        "warm": warm_caches,
        "start_up": measure_start_up,
        "train": repeat_training,
        "python": measure_python,
        "prediction": repeat_prediction,
        "saved_model": measure_saved_model,
        "matmul": measure_matmul,
    }
    print(json.dumps(functions[sys.argv[1]](*sys.argv[2:])))
