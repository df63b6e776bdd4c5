"""The interface between a task and the code that is common to all tasks."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import numpy as np

from mmn_tf.example import Example, Record
from mmn_tf.records.fields import Fields
from mmn_tf.records.read_options import ReadOptions
from mmn_tf.storage.files import Arrays
from mmn_tf.tasks.calibration import Calibration
from mmn_tf.tasks.choice.answer import ChoiceAnswer
from mmn_tf.tasks.span.answer import SpanAnswer
from mmn_tf.text.tokenized_example import TokenizedExample

if TYPE_CHECKING:
    import tensorflow as tf

type Answer = ChoiceAnswer | SpanAnswer
type Scores = dict[str, float]
type Tensors = dict[str, tf.Tensor]
type Axes = dict[str, tuple[str, ...]]  # By input: the names of its axes after the batch axis, from `BatchShape`.

NO_ANSWER = -1  # The target of an unanswerable question: the last class of a task that can abstain.
COMMON_TEXT_AXES: Axes = {"passage": ("passage_length",), "question": ("question_length",)}


class LengthGrouping(NamedTuple):
    """Groups examples by the mean word count of some of their texts."""

    get_texts: Callable[[Example], Sequence[str]]
    upper_bounds: tuple[int, ...]


class LabelParser(Protocol):
    """Parses the labels of one data source."""

    def add_label(self, example: Example, record: Record, fields: Fields) -> Example:
        """Returns `example` with its label. Raises UserError if that is missing or invalid."""

    def add_optional_label(self, example: Example, record: Record, fields: Fields) -> Example:
        """Like `add_label`, but returns `example` unchanged if the record has no label."""

    def list_warnings(self) -> list[str]:
        """Describes the labels that were corrected."""


class Task(Protocol):
    """Labels, input specs, targets, decoding, answers and metrics.

    Attributes:
        default_train_data: The default of `--train_data`.
        text_axes: The model inputs that are texts. The last axis is the tokens.
        mask_axes: The model inputs that are boolean masks.
        class_input: The input whose axis 1 has one entry for each logit.
        distribution_names: The keys of `Ensemble.predict` that hold a distribution, in the order of the targets.
        primary_metric: The metric by which weights are selected.
        exact_metric: The metric that is 1 only for a fully correct answer.
        position_columns: The result-table columns that identify an answer.
        alternative_columns: The result-table columns that `top_k` above 1 adds.
        question_patterns: Question types for breakdowns, as regular expressions that override the question word.
        length_groupings: The other breakdowns, by title.
        max_excerpt_tokens: The passage length in `--excerpt_epochs`.
        can_abstain: Whether each distribution has one more class, the last, which is "no answer".
    """

    default_train_data: ClassVar[str]
    text_axes: ClassVar[Axes]
    mask_axes: ClassVar[Axes]
    class_input: ClassVar[str]
    distribution_names: ClassVar[tuple[str, ...]]
    primary_metric: ClassVar[str]
    exact_metric: ClassVar[str]
    position_columns: ClassVar[tuple[str, ...]]
    alternative_columns: ClassVar[tuple[str, ...]]
    question_patterns: ClassVar[dict[str, str]]
    length_groupings: ClassVar[dict[str, LengthGrouping]]
    max_excerpt_tokens: ClassVar[int]
    can_abstain: bool = False

    def check_example(self, example: Example) -> None:
        """Raises UserError if the task's models cannot read `example`."""

    def create_label_parser(self, read_records: Callable[[], Iterable[Record]], options: ReadOptions) -> LabelParser:
        """`read_records` starts another pass over the source, for labels that other records disambiguate."""

    def get_correct_answers(self, example: Example) -> Sequence[str]:
        """Returns the texts of the correct answers, or none if `example` has no label."""

    def prepare_for_training(self, tokenized: TokenizedExample) -> TokenizedExample:
        """Returns an example whose loss is finite. Raises UserError if it exceeds the training limits."""

    def compute_targets(self, tokenized: TokenizedExample) -> tuple[int, ...]:
        """Returns the correct class of each distribution."""

    def get_answer_tokens(self, targets: Sequence[int]) -> range:
        """Returns the indices of the passage tokens that `targets` refer to, which training must not remove."""

    def collate_texts(self, examples: Sequence[TokenizedExample]) -> Arrays:
        """Returns the arrays of `text_axes` and `mask_axes`. A text is one string, so it has no token axis."""

    def estimate_example_bytes(self, passage_length: Any, short_text_length: Any, option_count: Any) -> Any:
        """Returns the peak activation memory of predicting one example, fitted to the papers' model sizes.

        The sizes are numbers or float tensors. `short_text_length` is that of the longest question or option.
        """

    def flatten_logits(self, logits: Any) -> list[tf.Tensor]:
        """Returns a model's output as one [batch, classes] tensor for each distribution."""

    def enable_abstention(self, force_answer: bool = False) -> Task:
        """Returns this task with a "no answer" class. With `force_answer`, no answer is that class."""

    def configure_decoder(self, name: str | None, max_answer_tokens: int | None) -> Task:
        """Returns this task with the decoder of these settings."""

    def configure_calibration(self, calibration: Calibration | None) -> Task:
        """Returns this task with the calibration that `calibrate_outputs` applies."""

    def decode(self, distributions: Sequence[tf.Tensor], texts: Tensors) -> Tensors:
        """Selects each row's answer, in TensorFlow operations."""

    def calibrate_outputs(self, outputs: dict[str, Any], xp: Any) -> dict[str, Any]:
        """Returns the distributions and the outputs of `decode`, with the probabilities that are reported.

        `outputs` is a batch of tensors, with `xp` as `tf.math`, or one row of arrays, with `xp` as NumPy.
        """

    def build_answer(self, tokenized: TokenizedExample, row: Arrays, top_k: int = 1) -> Answer:
        """Converts one row of `Ensemble.predict` to an answer in the original text."""

    def is_valid_prediction(self, prediction: str) -> bool:
        """Whether `prediction` has the form of this task's `Answer.prediction`."""

    def compute_example_metrics(self, example: Example, prediction: str | None) -> Scores:
        """Returns one example's metrics, from 0 to 1. A missing prediction is wrong."""


def collate_common_texts(examples: Sequence[TokenizedExample]) -> Arrays:
    return {name: np.array([getattr(example, name) for example in examples], object) for name in COMMON_TEXT_AXES}
