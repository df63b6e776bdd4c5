"""The speed tables of docs/speed.md and the README."""

from typing import Any

from experiments.markdown import format_table

type Measurements = dict[str, Any]

# Estimated for one question's forward pass. Training takes three times as much.
_FORWARD_GFLOP = {"mmn": 3.5 / 3, "mpcm": 1 / 3}
_DETAILS = {
    "input_pipeline": ("The training input pipeline alone, examples/s", ",.0f"),
    "preparation": ("Reading training data, cached tokens and vectors, s", ".1f"),
    "first_step": ("First training step done, s", ".1f"),
    "train_memory": ("Peak memory while training is timed, GiB", ".2f"),
    "cold": ("One question from a cold `mmn predict`, s", ".1f"),
    "import_tensorflow": ("`python -c 'import tensorflow'`, s", ".1f"),
    "predict_whole": ("`mmn predict` on the dev set with start-up, examples/s", ".0f"),
    "python_one": ("One question from Python, ms", ".0f"),
    "python_batch": ("Batches from Python, examples/s", ".0f"),
    "python_long": ("One passage of 1,400 words from Python, s", ".2f"),
    "python_longer": ("One passage of 14,000 words from Python, s", ".2f"),
    "saved_one": ("One question from the SavedModel, ms", ".0f"),
    "saved_batch": ("SavedModel in unsorted batches of 32, examples/s", ".0f"),
    "saved_file": ("SavedModel on the dev set in batches of 1,024, examples/s", ".0f"),
    "saved_megabytes": ("Size of the SavedModel, MB", ".0f"),
    "saved_agreement": ("SavedModel answers equal to `mmn predict`'s on the dev set, %", ".2f"),
    "saved_score_gap": ("SavedModel's dev score minus `mmn predict`'s", "+z.2f"),
    "help": ("`mmn --help`, s", ".2f"),
}
# By section, a label and a format string for each row.
_APPLICATIONS = {
    "distilbert": {
        "`{model}` on {question_count} questions of SQuAD dev, examples/s": "{rate:.1f}",
        "DistilBERT on the same, in Transformers {transformers}, examples/s": "{baseline_rate:.1f}",
    },
    "ask": {
        "`ask`: indexing 1, 10 and 100 MB, s": (
            "{index_1mb_seconds:.1f}, {index_10mb_seconds:.1f}, {index_100mb_seconds:.1f}"
        ),
        "`ask`: memory added by that, GiB": "{index_1mb_memory:.2f}, {index_10mb_memory:.2f}, {index_100mb_memory:.2f}",
        "`ask`: a question over 10 MB, median and maximum, ms": "{question_median_ms:.0f}, {question_max_ms:.0f}",
    },
    "serve": {
        "`mmn serve` with 16 clients, examples/s": "{serve_rate:.0f} ({serve_percent:.0f}% of `mmn predict`)",
        "`mmn serve`: latency, median and 99th percentile, ms": "{serve_median_ms:.0f}, {serve_p99_ms:.0f}",
        "`mmn serve`: failures in {serve_requests:,} requests": "{serve_failures}",
        "`mmn serve`: memory after 10%, 50% and all of them, GiB": (
            "{serve_memory[0]:.2f}, {serve_memory[4]:.2f}, {serve_memory[9]:.2f}"
        ),
    },
}


def merge_measurements(stored: Measurements, section: Measurements) -> Measurements:
    """Replaces the entries that `section` has. Several sections contribute to each entry of `models`."""
    models = stored.get("models", {})
    updated_models = {name: models.get(name, {}) | figures for name, figures in section.get("models", {}).items()}
    return stored | section | {"models": models | updated_models}


def format_speed_tables(result: Measurements) -> dict[tuple[str, str], str]:
    """Returns each table by its page and block name."""
    return {
        ("docs/speed.md", "rates"): _format_rates(result),
        ("docs/speed.md", "details"): _format_details(result),
        ("docs/speed.md", "applications"): _format_applications(result),
        ("README.md", "speed"): _format_summary(result),
    }


def _describe_machine(result: Measurements) -> str:
    return f"{result['hardware']}, {'with' if result['bfloat16'] else 'without'} bfloat16"


def _get_baseline_rates(measurements: Measurements, workload: str) -> dict[str, float]:
    return {name: rates[workload] for name, rates in measurements["stock"].items() if rates[workload]}


def _format_speedup(measurements: Measurements, workload: str) -> str:
    return f"{measurements[workload] / max(_get_baseline_rates(measurements, workload).values()):.1f}x"


def _format_rates(result: Measurements) -> str:
    baseline_names, peak_gflops, rows = list(result["models"]["mmn"]["stock"]), result["gflops"]["float32"], []
    for workload, title, pass_count in (("train", "training", 3), ("predict", "prediction", 1)):
        for model, measurements in result["models"].items():
            rates, rate = _get_baseline_rates(measurements, workload), measurements[workload]
            baseline_cells = [f"{rates[name]:.1f}" if name in rates else "" for name in baseline_names]
            utilisation = rate * pass_count * _FORWARD_GFLOP[model] / peak_gflops
            speedup = f"**{_format_speedup(measurements, workload)}**"
            rows.append([f"{model.upper()} {title}", *baseline_cells, f"{rate:.1f}", speedup, f"{utilisation:.0%}"])
    labels = [name.replace("keras", "Keras").replace("torch", "PyTorch") for name in baseline_names]
    table = format_table(["Examples/s", *labels, "mmn_tf", "Speedup", "Of peak FLOP/s"], rows)
    machine = f"{_describe_machine(result)}; a large float32 matmul runs at {peak_gflops:.0f} GFLOP/s"
    return f"{table}\n\n{machine}. Versions: {result['versions']}."


def _format_details(result: Measurements) -> str:
    """Omits the rows of sections that have not run."""
    columns = [result | each for each in result["models"].values()]
    rows = [
        [label, *(format(column[name], spec) for column in columns)]
        for name, (label, spec) in _DETAILS.items()
        if name in columns[0]
    ]
    return format_table(["", *map(str.upper, result["models"])], rows)


def _format_applications(result: Measurements) -> str:
    rows = [
        [template.format_map(result[section]) for template in row]
        for section, templates in _APPLICATIONS.items()
        if section in result
        for row in templates.items()
    ]
    return format_table(["", _describe_machine(result)], rows)


def _format_summary(result: Measurements) -> str:
    rows = [
        [
            model.upper(),
            *(
                f"{each[workload]:.0f} examples/s, {_format_speedup(each, workload)}"
                for workload in ("train", "predict")
            ),
            f"{each['python_one']:.0f} ms" if "python_one" in each else "",
        ]
        for model, each in result["models"].items()
    ]
    header = [
        _describe_machine(result),
        "Training",
        "Prediction over a file, without start-up",
        "One question, model loaded",
    ]
    return format_table(header, rows)
