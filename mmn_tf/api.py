"""The public functions of `mmn_tf`. Each validates its input before it imports TensorFlow.

Keyword arguments have the names and meanings of the commands' flags. Invalid input raises `UserError`.
"""

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from mmn_tf import hardware
from mmn_tf.config import BATCH_SIZE, RuntimeOptions
from mmn_tf.datasets import sources
from mmn_tf.datasets.data_argument import Data, resolve_data
from mmn_tf.errors import UserError
from mmn_tf.evaluation.analysis import compute_metrics_by_group
from mmn_tf.evaluation.calibration_error import METRIC_NAME, compute_calibration_error
from mmn_tf.evaluation.metrics import compute_metrics
from mmn_tf.example import Example
from mmn_tf.exporting.manifest import check_replaceable
from mmn_tf.flag_definitions import read_flag_files
from mmn_tf.overwrite_guard import list_data_inputs, validate_output_path
from mmn_tf.records.read_options import ReadOptions
from mmn_tf.runs import Run, find_runs
from mmn_tf.runtime import import_tensorflow
from mmn_tf.storage import files
from mmn_tf.tasks import TASKS
from mmn_tf.tasks.task import Scores
from mmn_tf.training.cluster import is_chief
from mmn_tf.training.preparation import lock_run_directory, prepare_training_inputs
from mmn_tf.training.settings import IN_MEMORY, build_run_config

if TYPE_CHECKING:
    from mmn_tf.inference.reader import Reader

type StrPath = str | os.PathLike[str]
type Model = StrPath | Sequence[StrPath]  # A run directory or a pretrained model's name. Several are an ensemble.
type DataArgument = StrPath | Iterable[Any]  # A name such as "race:dev", a path, or records.


def load(
    *models: StrPath, decoder: str | None = None, max_answer_tokens: int | None = None, force_answer: bool = False
) -> "Reader":  # noqa: UP037 (so that inspect.signature works)
    """Loads a run directory or a pretrained model, such as "mmn-race". Several make an ensemble.

    Args:
        models: Paths of run directories, or names of pretrained models.
        decoder: For span models: "bounded" (the default), "joint" (the paper's), "greedy" or "short".
        max_answer_tokens: Overrides the length bound that the run stores for the "bounded" decoder.
        force_answer: A model that can abstain returns its best span anyway.
    """
    return load_reader(find_runs(models, decoder, max_answer_tokens, force_answer))


def load_reader(runs: Sequence[Run], eager: bool = False) -> Reader:
    import_tensorflow()
    from mmn_tf.inference.ensemble import Ensemble
    from mmn_tf.inference.reader import Reader

    return Reader(Ensemble.load(runs), eager)


def read_examples(
    data: DataArgument,
    task: str | None = None,
    *,
    columns: str = "",
    label_base: int | None = None,
    encoding: str = "utf-8",
) -> list[Example]:
    """Returns the labelled examples of `data`.

    Args:
        data: A name such as "race:dev", a path, or records: mappings, named tuples, examples or a DataFrame.
        task: "choice" or "span" requires that task. The `sample:` data exists for both, and defaults to "span".
        columns: Maps fields to the data's own names, as in "passage=Text,question=Stem".
        label_base: If 0 or 1, numeric answers are option indices that count from this value.
        encoding: The encoding of a text file.
    """
    if task not in (None, *TASKS):
        raise UserError(f"task must be one of {', '.join(TASKS)}; received {task!r}")
    return sources.read_examples(resolve_data(data), task, read_options=ReadOptions(columns, label_base, encoding))


def train(
    run_dir: StrPath, model: str | None = None, train_data: DataArgument | None = None, **settings: Any
) -> Scores | None:
    """Trains or fine-tunes a model in `run_dir`, or resumes the run there.

    Args:
        run_dir: The directory for weights, checkpoints and logs.
        model: "mmn", "mpcm" or "bilstm". The default is that of `init_from` or of the existing run, or else "mmn".
        train_data: As for `read_examples`, like `dev_data`. Records are not stored, so resuming needs them again.
        settings: Any other flag of `mmn train`. `flagfile` is a path or a list of paths, which the rest override.

    Returns:
        The dev scores of the best weights. In a cluster, None on every worker but the chief.
    """
    flag_files = _to_list(settings.pop("flagfile", None) or [])
    given = {
        name: value for name, value in dict(settings, model=model, train_data=train_data).items() if value is not None
    }
    settings = read_flag_files(*flag_files) | given
    settings.pop("run_dir", None)
    option_names = [field.name for field in dataclasses.fields(RuntimeOptions)]
    options = RuntimeOptions(**{name: settings.pop(name) for name in option_names if name in settings})
    data = {name: resolve_data(settings[name], name) for name in ("train_data", "dev_data") if name in settings}
    in_memory_data: dict[str, Data] = {name: value for name, value in data.items() if not isinstance(value, str)}
    run_directory = Path(run_dir).expanduser()
    config = build_run_config(settings | dict.fromkeys(in_memory_data, IN_MEMORY), run_directory)

    with lock_run_directory(run_directory) if is_chief() else contextlib.nullcontext():
        inputs = prepare_training_inputs(config, run_directory, in_memory_data)
        hardware.configure_runtime()
        import_tensorflow()
        from mmn_tf.training.loop import TrainingLoop
        from mmn_tf.training.strategy import create_strategy

        return TrainingLoop(inputs, create_strategy(options.cpu_replicas), options).train()


def evaluate(
    model: Model,
    data: DataArgument,
    *,
    predictions: StrPath | None = None,
    chart: StrPath | None = None,
    decoder: str | None = None,
    max_answer_tokens: int | None = None,
    force_answer: bool = False,
    batch_size: int = BATCH_SIZE,
    columns: str = "",
    label_base: int | None = None,
    encoding: str = "utf-8",
) -> Scores:
    """Returns the scores of `model` on `data`, in percent, their `count`, and `expected_calibration_error`.

    Args:
        model: As for `load`, or a list for an ensemble.
        data: As for `read_examples`.
        predictions: A JSON file to write `{id: answer}` to.
        chart: A PNG file to draw the scores by question type and length in.
        decoder: As for `load`, like `max_answer_tokens` and `force_answer`.
        batch_size: The maximum number of examples in a batch.
        columns: As for `read_examples`, like `label_base` and `encoding`.
    """
    runs = find_runs(_to_list(model), decoder, max_answer_tokens, force_answer)
    inputs = list_data_inputs("data", data) if isinstance(data, str | os.PathLike) else []
    predictions_path = validate_output_path("predictions", predictions, runs, inputs) if predictions else None
    chart_path = validate_output_path("chart", chart, runs, inputs) if chart else None
    if chart_path and chart_path == predictions_path:
        raise UserError(f"--chart={chart} is the same file as --predictions; name another output")
    examples = read_examples(data, runs[0].config.model.task, columns=columns, label_base=label_base, encoding=encoding)

    stream = load_reader(runs).stream(examples, batch_size=batch_size)
    results = list(tqdm(stream, total=len(examples), leave=False, disable=None))
    answers = {str(example.id): answer.prediction for example, answer in results}
    if predictions_path:
        files.write_json(predictions_path, answers, indent=None)
    if chart_path:
        from mmn_tf.evaluation.chart import draw_breakdown  # Matplotlib is slow to import.

        draw_breakdown(compute_metrics_by_group(examples, answers), chart_path)
    return compute_metrics(examples, answers) | {METRIC_NAME: compute_calibration_error(results)}


def export(
    model: Model,
    output: StrPath,
    *,
    decoder: str | None = None,
    max_answer_tokens: int | None = None,
    force_answer: bool = False,
) -> None:
    """Writes a SavedModel that takes raw strings. `output` must be new, empty, or an earlier export."""
    runs = find_runs(_to_list(model), decoder, max_answer_tokens, force_answer)
    if not os.fspath(output):
        raise UserError("output must be the path of a directory; received ''")
    output_directory = validate_output_path("output", output, runs, is_directory=True)
    check_replaceable(output_directory)
    import_tensorflow()
    from mmn_tf.exporting.saved_model import export_saved_model
    from mmn_tf.inference.ensemble import Ensemble

    export_saved_model(Ensemble.load(runs), output_directory)


def _to_list(paths: Model) -> list[StrPath]:
    if isinstance(paths, str | os.PathLike):
        return [paths]
    if not isinstance(paths, Sequence):
        raise UserError(f"expected a name, a path or a list of them; received {type(paths).__name__}")
    return list(paths)
