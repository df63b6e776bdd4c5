"""Usage: mmn serve MODEL... [--host=127.0.0.1] [--port=8501] [--model_name=NAME]

Answers POST /v1/models/NAME:predict and GET /v1/models/NAME, as TensorFlow Serving's REST API does.
On SIGTERM or Ctrl-C, finishes the open requests and exits. It has no authentication.
"""

import asyncio
import importlib.util
import os
import re
import socket
from collections.abc import Sequence

from absl import flags

from mmn_tf import hardware, limits
from mmn_tf.api import load_reader
from mmn_tf.cli import common
from mmn_tf.config import CHOICE
from mmn_tf.errors import UserError
from mmn_tf.example import Example
from mmn_tf.runs import find_runs
from mmn_tf.serving.batcher import Batcher
from mmn_tf.tasks.task import Answer


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("host", "127.0.0.1", "The address to listen on (default 127.0.0.1).", flag_values=values)
    flags.DEFINE_integer("port", 8501, "The port (default 8501); 0 selects a free one.", 0, 65535, flag_values=values)
    doc = "NAME in the URL. Default: the name of the first model or of its directory."
    flags.DEFINE_string("model_name", None, doc, flag_values=values)
    doc = f"A larger request gets status 413 (default {limits.DEFAULT_BODY_BYTES})."
    flags.DEFINE_integer("max_body_bytes", limits.DEFAULT_BODY_BYTES, doc, 1, flag_values=values)
    doc = f"With this many requests open, another gets status 503 (default {limits.DEFAULT_QUEUE_LENGTH})."
    flags.DEFINE_integer("max_queue_length", limits.DEFAULT_QUEUE_LENGTH, doc, 1, flag_values=values)
    common.define_decoder_flags(values)
    common.define_force_answer_flag(values)
    common.define_batch_size_flag(values)


def run(models: list[str], values: flags.FlagValues) -> None:
    runs = find_runs(models, values.decoder, values.max_answer_tokens, values.force_answer)
    task, model_name = runs[0].config.model.task, values.model_name
    if model_name is None:
        model_name = os.path.basename(os.path.abspath(runs[0].directory))
    if not re.fullmatch(r"\w[\w.+=@-]*", model_name):
        raise UserError(f"the model name {model_name!r} is not valid in a URL; give --model_name in letters and digits")
    if importlib.util.find_spec("aiohttp") is None:
        raise UserError("serving needs aiohttp, which the `serve` extra installs: pip install 'mmn_tf[serve]'")
    from mmn_tf.serving.server import Server, ServerOptions

    # Listening first reports an unavailable port at once. Connections wait until the model has loaded.
    with _create_listener(values.host, values.port) as listener:
        reader, batch_size = load_reader(runs), values.batch_size

        def predict_batch(examples: Sequence[Example]) -> list[Answer]:
            return [answer for _, answer in reader.stream(examples, batch_size=batch_size)]

        # The first prediction loads the tokenizer and optimises the graph.
        predict_batch([Example("warm-up", "A passage.", "A question?", ("a", "b") if task == CHOICE else ())])
        batcher = Batcher(predict_batch, batch_size, hardware.get_cpu_replica_count())
        options = ServerOptions(model_name, task, values.max_body_bytes, values.max_queue_length)
        asyncio.run(Server(batcher, options).run_until_signal(listener))


def _create_listener(host: str, port: int) -> socket.socket:
    if not host:
        raise UserError("--host is empty; give an address, such as 127.0.0.1")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:  # TypeError is for a name that cannot be encoded.
        raise UserError(f"cannot listen on --host={host} --port={port}: {error}") from error
