"""The sections of the benchmark. Each starts its measurements in new processes, of which one runs at a time."""

import contextlib
import json
import math
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from experiments.bench.tables import Measurements
from experiments.bench.time_slicing import SlicedProcess, run_side_by_side
from experiments.markdown import ROOT
from mmn_tf import hardware
from mmn_tf.datasets.sources import read_examples
from mmn_tf.errors import UserError
from mmn_tf.runs import Run

_MODELS = {"mmn": ("mmn-race", "race"), "mpcm": ("mpcm-squad", "squad")}
_TIMED_STEPS = 100
_DISTILBERT_STRIDE = 20  # DistilBERT would take a quarter of an hour on the whole dev set.


@dataclass(frozen=True)
class Benchmark:
    """Each `measure_` method returns the entries that its section adds to the stored result."""

    temporary_directory: Path
    torch_python: str
    span_model: str

    def measure_rates(self) -> Measurements:
        """Training and prediction, beside the baselines that they are compared with."""
        return {
            "gflops": _read_measurements("measurements", "matmul"),
            "models": {model: self._measure_model_rates(model) for model in _MODELS},
        }

    def measure_start_up(self) -> Measurements:
        """A cold question alternates with the import that it is compared with."""
        models = {}
        for model, (_, family) in _MODELS.items():
            pairs = [(_measure_cold_question(model), _run_python("-c", "import tensorflow")[1]) for _ in range(5)]
            cold_seconds, import_seconds = map(statistics.median, zip(*pairs, strict=True))
            _read_measurements("measurements", "warm", model, family)
            models[model] = _read_measurements("measurements", "start_up", model, family)
            models[model] |= {"cold": cold_seconds, "import_tensorflow": import_seconds}
        return {"help": min(_run_python("-m", "mmn_tf", "--help")[1] for _ in range(3)), "models": models}

    def measure_python(self) -> Measurements:
        return {
            "models": {
                model: _read_measurements("measurements", "python", pretrained_name, f"{family}:dev")
                for model, (pretrained_name, family) in _MODELS.items()
            }
        }

    def measure_export(self) -> Measurements:
        models = {}
        for model, (pretrained_name, family) in _MODELS.items():
            export, predictions = self.temporary_directory / model, self._get_predictions_path(model)
            if not predictions.exists():
                _run_python(*self._build_predict_arguments(model))
            _run_python("-m", "mmn_tf", "export", pretrained_name, f"--output={export}")
            models[model] = _read_measurements("measurements", "saved_model", export, f"{family}:dev", predictions)
            models[model]["saved_megabytes"] = sum(path.stat().st_size for path in export.rglob("*")) / 1e6
        return {"models": models}

    def measure_distilbert(self) -> Measurements:
        """`span_model` and DistilBERT on the same sample of SQuAD dev."""
        try:
            Run.find(self.span_model)
        except UserError as error:
            print(f"Skipping the distilbert section: {error}", file=sys.stderr)
            return {}
        if not (version := self.read_library_version("transformers")):
            print(f"Skipping the distilbert section: {self.torch_python} has no transformers", file=sys.stderr)
            return {}
        examples, path = read_examples("squad:dev", None)[::_DISTILBERT_STRIDE], self.temporary_directory / "span.jsonl"
        path.write_text("".join(json.dumps({"passage": e.passage, "question": e.question}) + "\n" for e in examples))
        figures = {"model": Path(self.span_model).name, "question_count": len(examples), "transformers": version}
        with (
            _start_worker("stock_distilbert", path, python=self.torch_python) as baseline,
            _start_worker("measurements", "prediction", self.span_model, path) as ours,
        ):
            run_side_by_side(baseline, [ours], unit_count=1)
        return {"distilbert": figures | {"rate": ours.rate, "baseline_rate": baseline.rate}}

    def measure_ask(self) -> Measurements:
        return {"ask": _read_measurements("ask")}

    def measure_serve(self) -> Measurements:
        return {"serve": _read_measurements("serve")}

    def read_library_version(self, name: str) -> str:
        """Returns the version that `torch_python` has installed, or "" if it has none."""
        command = [self.torch_python, "-c", f"import importlib.metadata as m; print(m.version({name!r}).split('+')[0])"]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()

    def _measure_model_rates(self, model: str) -> Measurements:
        _, family = _MODELS[model]
        example_count = len(read_examples(f"{family}:dev", None))
        cold_seconds = min(_measure_cold_question(model) for _ in range(2))
        with SlicedProcess(sys.executable, *self._build_predict_arguments(model)) as prediction:
            predict_rates = self._run_with_baselines(prediction, model, "predict")
        with _start_worker("measurements", "train", model, family, self.temporary_directory / family) as training:
            train_rates = self._run_with_baselines(training, model, "train", _TIMED_STEPS)
        return {
            "stock": {name: {"train": rate, "predict": predict_rates.get(name)} for name, rate in train_rates.items()},
            "predict": example_count / (prediction.seconds - cold_seconds),
            "predict_whole": example_count / prediction.seconds,
            "train": training.rate,
            "train_memory": training.reports[-1]["peak_memory"],
        }

    def _run_with_baselines(
        self, ours: SlicedProcess, model: str, workload: str, unit_count: float = math.inf
    ) -> dict[str, float]:
        """Returns the rate of each baseline. Prediction is in float32, so its baselines are too."""
        pythons = {"keras": sys.executable} | (
            {"torch": self.torch_python} if self.read_library_version("torch") else {}
        )
        has_bfloat16 = workload == "train" and hardware.has_native_bfloat16()
        with contextlib.ExitStack() as stack:
            baselines = {
                f"{name} {precision}": stack.enter_context(
                    _start_worker(f"stock_{name}", model, precision, workload, python=python)
                )
                for name, python in pythons.items()
                for precision in ("float32", "bfloat16")[: 1 + has_bfloat16]
            }
            run_side_by_side(ours, list(baselines.values()), unit_count)
        return {name: baseline.rate for name, baseline in baselines.items()}

    def _get_predictions_path(self, model: str) -> Path:
        return self.temporary_directory / f"{model}.jsonl"

    def _build_predict_arguments(self, model: str) -> list[str]:
        (pretrained_name, family), output = _MODELS[model], self._get_predictions_path(model)
        return ["-m", "mmn_tf", "predict", pretrained_name, f"--input={family}:dev", f"--output={output}"]


def _measure_cold_question(model: str) -> float:
    """Returns the seconds that `mmn predict` takes on the first dev question."""
    pretrained_name, family = _MODELS[model]
    example = read_examples(f"{family}:dev", None)[0]
    arguments = [f"--passage={example.passage}", f"--question={example.question}"]
    arguments += [f"--option={text}" for text in example.options]
    return _run_python("-m", "mmn_tf", "predict", pretrained_name, *arguments)[1]


def _start_worker(module: str, *arguments: object, python: str = sys.executable) -> SlicedProcess:
    print("Timing", module, *arguments, file=sys.stderr)
    return SlicedProcess(python, "-m", f"experiments.bench.{module}", *arguments)


def _run_python(*arguments: object, python: str = sys.executable) -> tuple[str, float]:
    """Returns the process's output and its wall-clock seconds."""
    print("Timing", *(str(argument)[:40] for argument in arguments[1:]), file=sys.stderr)
    start_time = time.perf_counter()
    process = subprocess.run([python, *map(str, arguments)], capture_output=True, text=True, cwd=ROOT, check=False)
    if process.returncode:
        sys.exit(process.stderr)
    return process.stdout, time.perf_counter() - start_time


def _read_measurements(module: str, *arguments: object, python: str = sys.executable) -> dict[str, Any]:
    return json.loads(_run_python("-m", f"experiments.bench.{module}", *arguments, python=python)[0])
