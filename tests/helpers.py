import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "data" / "examples"
CHOICE_RUN, SPAN_RUN = (ROOT / "tests" / "fixtures" / f"format1-{model}" for model in ("mmn", "mpcm"))
TINY = ["--model=mpcm", "--units=4", "--perspectives=2", "--prediction_units=4", "--nocharacters", "--vectors=sample"]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def start_command(*arguments, **options):
    return subprocess.Popen([sys.executable, "-m", "mmn_tf", *map(str, arguments)], text=True, **options)


def randomize_weights(layer, seed=0):
    """Assigns a random value to every weight, including biases, and returns them by name in float64."""
    rng = np.random.default_rng(seed)
    for weight in layer.trainable_weights:
        weight.assign(rng.normal(0, 0.4, weight.shape))
    return {weight.path: np.array(weight.numpy(), np.float64) for weight in layer.trainable_weights}


def pad_rows(rows, value=0):
    padded_length = max(map(len, rows))
    rows = [np.asarray(row) for row in rows]
    return np.stack(
        [np.pad(r, [(0, padded_length - len(r))] + [(0, 0)] * (r.ndim - 1), constant_values=value) for r in rows]
    )


def assert_same_arrays(first, second, tolerance=0.0):
    assert sorted(first) == sorted(second)
    for name in first:
        np.testing.assert_allclose(first[name], second[name], rtol=0, atol=tolerance, err_msg=name)


def get_last_step(run_directory):
    return max(
        (int(path.stem.removeprefix("step-")) for path in run_directory.glob("checkpoints/step-*.npz")), default=0
    )


def wait_for_step(run_directory, step, process):
    deadline = time.monotonic() + 240
    while get_last_step(run_directory) < step:
        assert process.poll() is None and time.monotonic() < deadline, "training exited or timed out before the step"
        time.sleep(0.005)


EDGE_CASE_PASSAGES = [
    "\n \u2009\u200bThe otter  lives in\r\nNew\xa0Delhi.",
    "The sign shows 𝄞 and 🎻.The otter lives in Lima",
    "Tuesday",
    "Qwzx blorfed 1902–1907 \0 <b>there</b>",
    "It is up on the hill",
]
