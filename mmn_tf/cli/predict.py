"""Usage: mmn predict MODEL... --input=DATA [--output=FILE.jsonl|.csv|.tsv|.xlsx]
       mmn predict MODEL... --passage=TEXT|--passage_file=FILE --question=TEXT [--option=TEXT ...]

Writes one line of JSON for each question, in order. On a terminal, a single question gets a readable answer.
A .csv, .tsv or .xlsx output has the input's own columns followed by the prediction.
"""

import contextlib
import itertools
import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from absl import flags
from tqdm import tqdm

from mmn_tf import limits
from mmn_tf.api import load_reader
from mmn_tf.cli import common
from mmn_tf.datasets.readers.input_file import parse_path, read_passage_file
from mmn_tf.datasets.sources import ParsedRecord, stream_records
from mmn_tf.datasets.validation import parse_example
from mmn_tf.errors import UserError
from mmn_tf.evaluation.result_table import ResultTable
from mmn_tf.evaluation.table_writers import TABLE_SUFFIXES, check_xlsx_limits, write_table
from mmn_tf.example import Example, Record
from mmn_tf.flag_definitions import define_data_flags
from mmn_tf.runs import find_runs
from mmn_tf.storage import files
from mmn_tf.tasks import TASKS
from mmn_tf.tasks.task import Answer

_UNSUPPORTED_OUTPUT_SUFFIXES = (".xls", ".xlsm", ".ods", ".parquet", ".gz", ".zip")


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("input", None, "Questions to answer; - is standard input.", flag_values=values)
    flags.DEFINE_string(
        "output", None, "A .jsonl, .csv, .tsv or .xlsx file. Default: standard output.", flag_values=values
    )
    flags.DEFINE_string("passage", None, "The passage of a single question.", flag_values=values)
    flags.DEFINE_string("passage_file", None, "A text file with that passage.", flag_values=values)
    flags.DEFINE_string("question", None, "A single question.", flag_values=values)
    flags.DEFINE_multi_string("option", [], "One of its options; repeat for each.", flag_values=values)
    flags.DEFINE_integer("top_k", 1, "Also list this many distinct answers.", 1, limits.MAX_TOP_K, flag_values=values)
    flags.DEFINE_bool("json", False, "Write JSON on a terminal too.", flag_values=values)
    define_data_flags(values)
    common.define_decoder_flags(values)
    common.define_force_answer_flag(values)
    common.define_batch_size_flag(values)


def run(models: list[str], values: flags.FlagValues) -> None:
    runs = find_runs(models, values.decoder, values.max_answer_tokens, values.force_answer)
    is_single = any(values[name].present for name in ("passage", "passage_file", "question", "option"))
    if bool(values.input) == is_single:
        raise UserError("give either --input, or --question with --passage or --passage_file")
    output = common.validate_output_flag(values, runs) if values.output else None
    suffix = Path(values.output or "").suffix.lower()
    if suffix in _UNSUPPORTED_OUTPUT_SUFFIXES:
        raise UserError(f"--output={values.output}: cannot write {suffix}; use .jsonl, {', '.join(TABLE_SUFFIXES)}")

    # The first pass validates the whole input, so that an error in its last line is reported before the model loads.
    is_table, task = suffix in TABLE_SUFFIXES, runs[0].config.model.task
    first_pass, second_pass = (
        [[_read_single_question(values, task)]] * 2 if is_single else _open_passes(values, task, is_table)
    )
    table_task = TASKS[task].enable_abstention() if any(run.can_abstain for run in runs) else TASKS[task]
    table = ResultTable(first_pass, table_task, values.top_k) if is_table else None
    record_count = table.row_count if table else sum(1 for _ in first_pass)
    if table and suffix == ".xlsx":
        check_xlsx_limits(record_count + 1, len(table.header), table.max_cell_length)

    parsed_records, model_inputs = itertools.tee(second_pass)
    examples = (example for example, _ in model_inputs)
    answers = load_reader(runs, eager=is_single).stream(examples, top_k=values.top_k, batch_size=values.batch_size)
    is_terminal = not output and sys.stdout.isatty()
    if is_single and is_terminal and not values.json:
        print(_format_answer(*next(answers)))
        return
    progress = tqdm(answers, total=record_count, leave=False, disable=True if is_terminal or is_single else None)
    results = ((parsed, answer) for parsed, (_, answer) in zip(parsed_records, progress, strict=True))
    with files.open_atomic(output) if output else contextlib.nullcontext(sys.stdout.buffer) as file:
        if table:
            write_table(file, suffix, itertools.chain([table.header], itertools.starmap(table.make_row, results)))
        else:
            for (example, _), answer in results:
                file.write(json.dumps({"id": example.id} | answer.as_record()).encode() + b"\n")
        file.flush()


def _open_passes(values: flags.FlagValues, task: str, include_keys: bool) -> list[Iterable[ParsedRecord]]:
    """Returns two lazy passes over `--input`, of which only the first logs warnings."""
    read_options = common.get_read_options(values)
    return [
        stream_records(values.input, task, "optional" if include_keys else False, "", read_options, log_warnings)
        for log_warnings in (True, False)
    ]


def _read_single_question(values: flags.FlagValues, task: str) -> ParsedRecord:
    fields = {"passage": _read_passage(values), "question": values.question}
    fields |= {"options": values.option} if values.option else {}
    try:
        return ParsedRecord(parse_example(fields, 1, task), Record("the command line", fields))
    except UserError as error:
        raise UserError(f"the command line: {error}") from None


def _read_passage(values: flags.FlagValues) -> str | None:
    if values.passage_file is None:
        if values.passage and os.path.isfile(os.path.expanduser(values.passage.strip())):
            raise UserError(
                f"--passage takes text, but {values.passage.strip()!r} is the path of a file; use --passage_file"
            )
        return values.passage
    if values.passage is not None:
        raise UserError("give either --passage or --passage_file, not both")
    return read_passage_file(parse_path(values.passage_file), common.get_read_options(values).codec)


def _format_answer(example: Example, answer: Answer) -> str:
    return "\n".join(f"{prefix}{_format_line(text)}{suffix}" for prefix, text, suffix in answer.format_lines(example))


def _format_line(text: str) -> str:
    return "".join(character for character in " ".join(text.split()) if character.isprintable())
