"""The multiple-choice task. Its models return logits, [batch, options]."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from mmn_tf import limits
from mmn_tf.errors import UserError
from mmn_tf.example import Example, Record
from mmn_tf.records.fields import MissingFieldError
from mmn_tf.records.option_letters import get_option_letter
from mmn_tf.records.read_options import ReadOptions
from mmn_tf.storage.files import Arrays
from mmn_tf.tasks.calibration import Calibration
from mmn_tf.tasks.choice.answer import ChoiceAnswer
from mmn_tf.tasks.choice.label_parser import OptionLabelParser
from mmn_tf.tasks.task import COMMON_TEXT_AXES, LabelParser, LengthGrouping, Scores, Task, Tensors, collate_common_texts
from mmn_tf.text.tokenized_example import TokenizedExample

if TYPE_CHECKING:
    import tensorflow as tf


@dataclasses.dataclass(frozen=True)
class ChoiceTask(Task):
    calibration: Calibration | None = None

    default_train_data = "race:train"
    text_axes = COMMON_TEXT_AXES | {"options": ("option_count", "option_length")}
    mask_axes: ClassVar = {"offered": ("option_count",)}  # False after an example's last option.
    class_input = "offered"
    distribution_names = ("probabilities",)
    primary_metric = exact_metric = "accuracy"
    position_columns = ("predicted_letter",)
    alternative_columns = ()
    max_excerpt_tokens = 96
    question_patterns: ClassVar = {"true/false": r"\b(true|false|correct|wrong)\b", "fill in blank": "_"}
    length_groupings: ClassVar = {
        "words in an option": LengthGrouping(lambda example: example.options, (2, 4, 6, 8, 10, 12))
    }

    def check_example(self, example: Example) -> None:
        if not example.options:
            raise MissingFieldError("has no options, but the model is for multiple choice", "options")

    def create_label_parser(self, read_records: Callable[[], Iterable[Record]], options: ReadOptions) -> LabelParser:
        return OptionLabelParser(read_records, options)

    def get_correct_answers(self, example: Example) -> Sequence[str]:
        return () if example.label is None else (example.options[example.label],)

    def prepare_for_training(self, tokenized: TokenizedExample) -> TokenizedExample:
        """Restores a trailing empty option that is the label."""
        label, options = tokenized.example.label, tokenized.options
        if label is not None and label >= len(options):
            tokenized = tokenized._replace(options=options + ("",) * (label + 1 - len(options)))
        limit = limits.MAX_TRAINING_PASSAGE_TOKENS_TIMES_OPTIONS
        tokenized.check_size(len(tokenized.options), "options", limit, "training limit")
        return tokenized

    def compute_targets(self, tokenized: TokenizedExample) -> tuple[int, ...]:
        assert tokenized.example.label is not None
        return (tokenized.example.label,)

    def get_answer_tokens(self, targets: Sequence[int]) -> range:
        return range(0)

    def collate_texts(self, examples: Sequence[TokenizedExample]) -> Arrays:
        option_counts = np.array([len(example.options) for example in examples])
        max_count = int(option_counts.max())
        options = [example.options + ("",) * (max_count - len(example.options)) for example in examples]
        option_mask = np.arange(max_count) < option_counts[:, None]
        return collate_common_texts(examples) | {"options": np.array(options, object), "offered": option_mask}

    def estimate_example_bytes(self, passage_length: Any, short_text_length: Any, option_count: Any) -> Any:
        return option_count * (6_000 * passage_length + 12_000 * short_text_length)

    def flatten_logits(self, logits: Any) -> list[tf.Tensor]:
        return [logits]

    def enable_abstention(self, force_answer: bool = False) -> Task:
        raise UserError("a multiple-choice model cannot abstain; --mismatch_rate is for span models")

    def configure_decoder(self, name: str | None, max_answer_tokens: int | None) -> Task:
        return self

    def configure_calibration(self, calibration: Calibration | None) -> Task:
        return ChoiceTask(calibration)

    def decode(self, distributions: Sequence[tf.Tensor], texts: Tensors) -> Tensors:
        from mmn_tf.tasks.choice.graph_decoder import decode_option

        return {"index": decode_option(*distributions)}

    def calibrate_outputs(self, outputs: dict[str, Any], xp: Any) -> dict[str, Any]:
        if not self.calibration:
            return outputs
        return outputs | {"probabilities": self.calibration.calibrate_options(outputs["probabilities"], xp)}

    def build_answer(self, tokenized: TokenizedExample, row: Arrays, top_k: int = 1) -> ChoiceAnswer:
        """Padding options keep their index in `probabilities`, with probability 0."""
        options, index = tokenized.example.options, int(row["index"])
        probabilities = row["probabilities"][: len(tokenized.options)].tolist()
        return ChoiceAnswer(options[index], index, probabilities + [0.0] * (len(options) - len(probabilities)))

    def is_valid_prediction(self, prediction: str) -> bool:
        return len(prediction.strip()) == 1

    def compute_example_metrics(self, example: Example, prediction: str | None) -> Scores:
        assert example.label is not None
        return {"accuracy": float((prediction or "").strip().upper() == get_option_letter(example.label))}
