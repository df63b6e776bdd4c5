"""Determines the decoder settings that a span model's run stores when it starts."""

import dataclasses
from collections.abc import Sequence

from mmn_tf.config import DEFAULT_DECODER
from mmn_tf.errors import UserError
from mmn_tf.runs import Run
from mmn_tf.tasks import TASKS
from mmn_tf.tasks.span.decoder import compute_max_answer_tokens
from mmn_tf.tasks.task import NO_ANSWER
from mmn_tf.text.tokenized_example import TokenizedExample


def inherits_abstention(run: Run) -> bool:
    """Whether `run` resumes or fine-tunes a run that can abstain."""
    source = run.directory if Run.exists(run.directory) else run.config.init_from
    return bool(source) and Run.find(source).can_abstain


def resolve_decoder_settings(run: Run, train_examples: Sequence[TokenizedExample]) -> Run:
    """Returns `run` with `dev_decoder` and `max_answer_tokens`. A resumed run keeps the values that it has stored."""
    if run.decoder is None:
        return run
    is_resumed = Run.exists(run.directory)
    stored_run = Run.find(run.directory) if is_resumed else run
    decoder = run.decoder
    dev_decoder = stored_run.dev_decoder or decoder
    if decoder not in (dev_decoder, DEFAULT_DECODER):
        raise UserError(
            f"{run.directory}: was started with --decoder={dev_decoder} (not {decoder}); use another --run_dir"
        )

    max_answer_tokens = stored_run.max_answer_tokens
    if max_answer_tokens is None:
        targets = map(TASKS[run.config.model.task].compute_targets, train_examples)
        lengths = [end + 1 - start for start, end in targets if start != NO_ANSWER]
        max_answer_tokens = compute_max_answer_tokens(lengths or [1])
        if run.config.init_from and not is_resumed:
            max_answer_tokens = max(max_answer_tokens, Run.find(run.config.init_from).max_answer_tokens or 0)
    return dataclasses.replace(run, dev_decoder=dev_decoder, max_answer_tokens=max_answer_tokens)
