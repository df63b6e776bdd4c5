"""The span task. Its models return `start` and `end` logits, each [batch, passage length]."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from mmn_tf import limits
from mmn_tf.config import DEFAULT_DECODER
from mmn_tf.errors import UserError
from mmn_tf.example import Example, Record
from mmn_tf.records.read_options import ReadOptions
from mmn_tf.storage.files import Arrays
from mmn_tf.tasks.calibration import Calibration
from mmn_tf.tasks.span.answer import SpanAnswer
from mmn_tf.tasks.span.decoder import SpanDecoder
from mmn_tf.tasks.span.label_parser import SpanLabelParser
from mmn_tf.tasks.span.metrics import compute_squad_metrics
from mmn_tf.tasks.span.postprocessing import build_span_answer
from mmn_tf.tasks.span.probabilities import compute_reported_outputs
from mmn_tf.tasks.task import (
    COMMON_TEXT_AXES,
    NO_ANSWER,
    LabelParser,
    LengthGrouping,
    Scores,
    Task,
    Tensors,
    collate_common_texts,
)
from mmn_tf.text.tokenized_example import TokenizedExample
from mmn_tf.text.tokenizer import count_tokens, find_covering_tokens

if TYPE_CHECKING:
    import tensorflow as tf


@dataclasses.dataclass(frozen=True)
class SpanTask(Task):
    """The logit of "no answer" is the constant 0, so a model needs no more weights to abstain."""

    decoder: SpanDecoder = dataclasses.field(default_factory=SpanDecoder)
    can_abstain: bool = False
    force_answer: bool = False
    calibration: Calibration | None = None

    default_train_data = "squad:train"
    text_axes = COMMON_TEXT_AXES
    mask_axes: ClassVar = {}
    class_input = "passage"
    distribution_names = ("start_probabilities", "end_probabilities")
    primary_metric = "f1"
    exact_metric = "exact_match"
    position_columns = ("predicted_start", "predicted_end")
    alternative_columns = ("other_spans",)
    max_excerpt_tokens = 72
    question_patterns: ClassVar = {}
    length_groupings: ClassVar = {
        "words in the answer": LengthGrouping(lambda example: example.answers[:1], (1, 2, 3, 4, 6, 9)),
        "words in the passage": LengthGrouping(lambda example: [example.passage], (50, 100, 150, 200, 300)),
    }

    def check_example(self, example: Example) -> None:
        if example.options:
            raise UserError("has options, but the model extracts answers from the passage")

    def create_label_parser(self, read_records: Callable[[], Iterable[Record]], options: ReadOptions) -> LabelParser:
        return SpanLabelParser()

    def get_correct_answers(self, example: Example) -> Sequence[str]:
        return ("",) if example.is_impossible else example.answers

    def prepare_for_training(self, tokenized: TokenizedExample) -> TokenizedExample:
        limit = limits.MAX_TRAINING_PASSAGE_TIMES_QUESTION_TOKENS
        tokenized.check_size(count_tokens(tokenized.question), "question tokens", limit, "training limit")
        return tokenized

    def compute_targets(self, tokenized: TokenizedExample) -> tuple[int, ...]:
        """Returns the indices of the first answer's first and last token."""
        if tokenized.example.is_impossible:
            return NO_ANSWER, NO_ANSWER
        start, answer = tokenized.example.answer_start, tokenized.example.answers[0]
        assert start is not None
        return find_covering_tokens(tokenized.compute_offsets(), start, start + len(answer))

    def get_answer_tokens(self, targets: Sequence[int]) -> range:
        start, end = targets
        return range(0) if start == NO_ANSWER else range(start, end + 1)

    def collate_texts(self, examples: Sequence[TokenizedExample]) -> Arrays:
        return collate_common_texts(examples)

    def estimate_example_bytes(self, passage_length: Any, short_text_length: Any, option_count: Any) -> Any:
        return passage_length * (8_000 + 400 * short_text_length)

    def flatten_logits(self, logits: Any) -> list[tf.Tensor]:
        import tensorflow as tf

        parts = [logits["start"], logits["end"]]
        return [tf.pad(part, [[0, 0], [0, 1]]) for part in parts] if self.can_abstain else parts

    def enable_abstention(self, force_answer: bool = False) -> Task:
        return dataclasses.replace(self, can_abstain=True, force_answer=force_answer)

    def configure_decoder(self, name: str | None, max_answer_tokens: int | None) -> Task:
        return dataclasses.replace(self, decoder=SpanDecoder.from_name(name or DEFAULT_DECODER, max_answer_tokens))

    def configure_calibration(self, calibration: Calibration | None) -> Task:
        return dataclasses.replace(self, calibration=calibration)

    def decode(self, distributions: Sequence[tf.Tensor], texts: Tensors) -> Tensors:
        from mmn_tf.tasks.span.graph_decoder import count_passage_tokens, decode_span, separate_no_answer

        (start, end), outputs = distributions, {}
        if self.can_abstain:
            start, end, outputs["no_answer_log_odds"] = separate_no_answer(start, end)
        span = decode_span(start, end, count_passage_tokens(texts["passage"]), self.decoder)
        return outputs | span | {"conditional_probability": span["probability"]}

    def calibrate_outputs(self, outputs: dict[str, Any], xp: Any) -> dict[str, Any]:
        return outputs | compute_reported_outputs(outputs, self.calibration, self.force_answer, xp)

    def build_answer(self, tokenized: TokenizedExample, row: Arrays, top_k: int = 1) -> SpanAnswer:
        return build_span_answer(tokenized, row, self.decoder, self.calibration, top_k)

    def is_valid_prediction(self, prediction: str) -> bool:
        return True

    def compute_example_metrics(self, example: Example, prediction: str | None) -> Scores:
        return compute_squad_metrics(prediction, self.get_correct_answers(example))
