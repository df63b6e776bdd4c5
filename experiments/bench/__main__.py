"""Runs the sections of the benchmark, and writes the tables after each. Run it on an idle machine."""

import importlib.metadata
import platform
import sys
import tempfile
from pathlib import Path

from absl import app, flags

from experiments.bench.sections import Benchmark
from experiments.bench.tables import format_speed_tables, merge_measurements
from experiments.markdown import RESULTS, ROOT, replace_block
from mmn_tf import hardware
from mmn_tf.storage import files

_SECTION_NAMES = ["rates", "start_up", "python", "export", "distilbert", "ask", "serve"]
_RESULT_PATH = RESULTS / "speed" / "latest.json"

_SECTIONS = flags.DEFINE_list("sections", _SECTION_NAMES, "The sections to run. The others keep their stored figures.")
_TORCH = flags.DEFINE_string(
    "torch_python",
    sys.executable,
    "A Python that has PyTorch and Transformers; without them, those baselines are omitted.",
)
_SPAN_MODEL = flags.DEFINE_string("span_model", "mpcm-squad2-encoder", "The model that is compared with DistilBERT.")
flags.register_validator(_SECTIONS, set(_SECTION_NAMES).issuperset, f"must be among {', '.join(_SECTION_NAMES)}")


def main(_: list[str]) -> None:
    result = files.read_json(_RESULT_PATH)
    machine = {"hardware": hardware.describe_cpu(), "bfloat16": hardware.has_native_bfloat16()}
    if any(result[name] != value for name, value in machine.items()):
        if "rates" not in _SECTIONS.value:
            sys.exit(f"The stored figures are from another CPU ({result['hardware']}); --sections must include rates.")
        result = machine  # The tables name one machine, so another's figures are discarded.
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark = Benchmark(Path(temporary_directory), _TORCH.value, _SPAN_MODEL.value)
        versions = {name: importlib.metadata.version(name) for name in ("TensorFlow", "Keras", "NumPy")}
        versions = {"Python": platform.python_version(), **versions, "PyTorch": benchmark.read_library_version("torch")}
        if "rates" in _SECTIONS.value:
            result["versions"] = ", ".join(f"{name} {version}" for name, version in versions.items() if version)
        for section in filter(_SECTIONS.value.__contains__, _SECTION_NAMES):
            result = merge_measurements(result, getattr(benchmark, f"measure_{section}")())
            files.write_json(_RESULT_PATH, result)
            for (page, name), text in format_speed_tables(result).items():
                replace_block(ROOT / page, name, text)
    print(*format_speed_tables(result).values(), sep="\n\n")


if __name__ == "__main__":
    app.run(main)
