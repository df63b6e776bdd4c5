"""Usage: mmn COMMAND [ARGUMENTS]

Reading comprehension with MMN (multiple choice) and MPCM (answer spans).

  train      Train or fine-tune a model, or resume a run
  evaluate   Score a model on questions with known answers
  score      Score a file of predictions
  predict    Answer one question, or a file of them
  ask        Answer a question from text, Markdown, HTML and PDF files
  explain    Show in an HTML page what a model attended to
  export     Write a self-contained TensorFlow SavedModel
  serve      Answer HTTP requests with the REST protocol of TensorFlow Serving

MODEL is a run directory, mmn-race, mpcm-squad, mpcm-squad2 or mpcm-squad2-encoder. Several are an ensemble.
DATA is race:train|dev|test (also race-middle:, race-high:), squad:train|dev, sample:train|dev|test,
a path (JSON Lines, SQuAD JSON, CSV, TSV, .xlsx, Parquet, gzip, a RACE directory or archive),
or - for standard input.

`mmn COMMAND --help` lists a command's flags.
"""

import importlib
import logging
import os
import re
import sys

from absl import flags

import mmn_tf
from mmn_tf.errors import UserError
from mmn_tf.runtime import configure_process

COMMANDS = ("train", "evaluate", "score", "predict", "ask", "explain", "export", "serve")


def main(argv: list[str] | None = None) -> int:
    """Runs a command and returns its exit status: 2 for invalid input."""
    name, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name in ("--help", "-h", "help", "--version"):
        print(mmn_tf.__version__ if name == "--version" else __doc__)
        return 0
    log = logging.getLogger("mmn_tf")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    try:
        _dispatch(name, arguments)
    except (UserError, flags.Error) as error:
        for line in str(error).splitlines():
            print(f"mmn: {line}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as interruption:
        return getattr(interruption, "exit_status", 130)
    except BrokenPipeError:  # As in `mmn predict ... | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0


def _dispatch(name: str, arguments: list[str]) -> None:
    if name not in COMMANDS:
        raise UserError(f"{name!r} is not a command; use one of {', '.join(COMMANDS)}")
    command, values = importlib.import_module(f"mmn_tf.cli.{name}"), flags.FlagValues()
    command.define_flags(values)
    if "--help" in arguments or "-h" in arguments:
        print(command.__doc__)
        for flag in (values[flag_name] for flag_name in values):
            spelling = f"--[no]{flag.name}" if flag.boolean else f"--{flag.name}"
            print(flags.text_wrap(flag.help, 100, " " * 28, f"  {spelling:<25} "))
        return
    _, *positional = values([name, *arguments])
    # absl expands --flagfile and discards it. Record the paths, so that no output overwrites one.
    flagfiles = re.findall(r"(?:^|\0)--?flagfile[=\0]([^\0]+)", "\0".join(arguments))
    flags.DEFINE_multi_string("flagfile", flagfiles, "Files that flags were read from.", flag_values=values)
    configure_process()
    command.run(positional, values)
