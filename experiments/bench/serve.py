"""Load-tests `mmn serve` on loopback: python -m experiments.bench.serve [MODEL [DATA [REQUEST_COUNT]]]"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import mmn_tf
from experiments.bench.server_load import run_load_test
from experiments.bench.time_slicing import SlicedProcess, run_side_by_side


def measure_serve(model: str = "mpcm-squad", data: str = "squad:dev", request_count: int = 20_000) -> dict[str, Any]:
    """Rates are questions/s, without start-up. Latency needs a separate run, which is never suspended."""
    records = [
        {"passage": each.passage, "question": each.question} | ({"options": each.options} if each.options else {})
        for each in mmn_tf.read_examples(data)[:request_count]
    ]
    with tempfile.TemporaryDirectory() as directory:
        first_path, all_path = Path(directory, "first.jsonl"), Path(directory, "all.jsonl")
        for path, subset in ((first_path, records[:1]), (all_path, records)):
            path.write_text("".join(json.dumps(record) + "\n" for record in subset))
        predict_command = [sys.executable, "-m", "mmn_tf", "predict", model]
        with (
            SlicedProcess(*predict_command, f"--input={first_path}") as cold,
            SlicedProcess(*predict_command, f"--input={all_path}") as prediction,
            SlicedProcess(sys.executable, "-m", "experiments.bench.server_load", model, all_path) as load,
        ):
            run_side_by_side(cold, [])
            run_side_by_side(prediction, [load])
    predict_rate = (len(records) - 1) / (prediction.seconds - cold.seconds)
    cases = [(record, output["answer"]) for record, output in zip(records, prediction.reports, strict=True)]
    rates = {"serve_rate": load.rate, "predict_rate": predict_rate, "serve_percent": 100 * load.rate / predict_rate}
    return run_load_test(model, cases, request_count) | rates


if __name__ == "__main__":
    arguments: list[Any] = [*sys.argv[1:3], *map(int, sys.argv[3:])]
    print(json.dumps(measure_serve(*arguments)))
