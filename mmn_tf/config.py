"""Model and training settings. Defaults are the papers'; every field is also a flag of `mmn train`."""

import dataclasses
import math
import reprlib
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from mmn_tf.errors import UserError

CHOICE, SPAN = "choice", "span"
DECODERS = ("bounded", "joint", "greedy", "short")
DEFAULT_DECODER, PAPER_DECODER = "bounded", "joint"
MAX_WORD_BYTES = 16  # A word's characters are the first 16 bytes of its UTF-8.
BATCH_SIZE = 32  # In training and in prediction.


def define_field(
    default: Any, doc: str, *, choices: tuple[str, ...] = (), minimum: float = 0, exclusive_maximum: float = math.inf
) -> Any:
    """Declares a field with its help text and its valid values."""
    metadata = {"doc": doc, "choices": choices, "range": (minimum, exclusive_maximum)}
    return dataclasses.field(default=default, metadata=metadata)


def check_type(name: str, value: Any, expected_type: Any) -> None:
    """Raises UserError unless `value` has `expected_type`. An int is a valid float; a bool is not a valid number."""
    accepted_type = int | float if expected_type is float else expected_type
    if not isinstance(value, accepted_type) or (isinstance(value, bool) and expected_type is not bool):
        type_name = expected_type.__name__ if isinstance(expected_type, type) else expected_type
        raise UserError(f"{name} must have type {type_name}; received {reprlib.repr(value)}")


@dataclass(frozen=True)
class ValidatedConfig:
    """Validates every field against its type and the values that `define_field` declared for it."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, choices = getattr(self, field.name), field.metadata["choices"]
            minimum, exclusive_maximum = field.metadata["range"]
            check_type(f"--{field.name}", value, field.type)
            if choices and value not in choices:
                raise UserError(f"--{field.name}={value}: must be one of {', '.join(choices)}")
            if isinstance(value, int | float) and not minimum <= value < exclusive_maximum:
                upper_bound = f" and below {exclusive_maximum}" if exclusive_maximum < math.inf else ""
                raise UserError(f"--{field.name}={value}: must be at least {minimum}{upper_bound}")


@dataclass(frozen=True)
class TrainingConfig(ValidatedConfig):
    """Optimisation settings. These defaults are MMN's; `ModelConfig.recipe` has each model's own."""

    optimizer: str = define_field("adam", "Optimizer.", choices=("adam", "sgd"))
    learning_rate: float = define_field(3e-4, "Learning rate, or its peak under a schedule.")
    encoder_learning_rate: float = define_field(5e-5, "The same for the pretrained weights of --encoder.")
    warmup_steps: int = define_field(0, "Steps over which the learning rate rises from zero.")
    decay: str = define_field("none", "How the learning rate falls to zero over --epochs.", choices=("none", "cosine"))
    batch_size: int = define_field(BATCH_SIZE, "Examples per step, summed over all devices.", minimum=1)
    epochs: float = define_field(50.0, "Maximum number of passes over the training data.", minimum=1e-3)
    practice_steps: int = define_field(0, "Steps of synthetic pre-training, before the first epoch.")
    excerpt_epochs: float = define_field(0.0, "Initial epochs that read only a passage's most relevant sentences.")
    word_dropout: float = define_field(
        0.0, "Fraction of a batch's distinct words that lose their word vector.", exclusive_maximum=1
    )
    adversarial_norm: float = define_field(
        0.0, "Adds a second pass, on word vectors perturbed by this norm per example."
    )
    consistency_weight: float = define_field(
        0.0, "Adds a second pass, with this weight on its divergence from the first."
    )
    single_pass_epochs: float = define_field(0.0, "Initial epochs that omit the second pass.")
    mismatch_rate: float = define_field(
        0.0, "Fraction of span questions that are paired with another passage, as unanswerable.", exclusive_maximum=1
    )
    casual_question_rate: float = define_field(
        0.0, "Fraction of questions that lose their capitals, their question mark, or both.", exclusive_maximum=1
    )
    teacher_weight: float = define_field(1.0, "Weight of the loss on --teacher's outputs, relative to the labels'.")
    teacher_temperature: float = define_field(2.0, "Softmax temperature of the loss on --teacher.", minimum=0.1)
    clip_norm: float = define_field(10.0, "Maximum global norm of the gradient.", minimum=1e-6)
    l2: float = define_field(1e-7, "Coefficient of the weights' squared norm in the loss.")
    weight_decay: float = define_field(
        0.0, "Each step shrinks the weights by this times the learning rate, as in AdamW."
    )
    weight_average: float = define_field(
        0.0, "Decay of an exponential moving average of the weights, which is evaluated and saved.", exclusive_maximum=1
    )
    evaluations_per_epoch: int = define_field(1, "Evaluations on the dev data per epoch.", minimum=1)
    patience: int = define_field(5, "Stop after this many evaluations without improvement.", minimum=1)
    seed: int = define_field(0, "Seed of the initial weights, the data order and dropout.", exclusive_maximum=2**31)


@dataclass(frozen=True)
class RuntimeOptions(ValidatedConfig):
    """Settings of one invocation, which are not stored and may differ when the run is resumed."""

    max_steps: int | None = define_field(None, "Stop at this step, with an evaluated, loadable run.", minimum=1)
    checkpoint_every_steps: int | None = define_field(
        None, "Save at this interval, besides every 4 minutes.", minimum=1
    )
    precision: str = define_field(
        "auto", "auto is bfloat16 on a CPU that supports it.", choices=("auto", "float32", "bfloat16")
    )
    jit_compile: bool = define_field(False, "Compile the step with XLA, which is for GPUs.")
    cpu_replicas: int = define_field(0, "Shards of a batch that are computed in parallel; 0 is one per core, up to 4.")


@dataclass(frozen=True)
class ModelConfig(ValidatedConfig):
    """The settings of every model. Subclass `ChoiceConfig` or `SpanConfig`.

    Attributes:
        name: The value of `--model`.
        task: A key of `mmn_tf.tasks.TASKS`.
        recipe: The default training settings.
        lowercase: Whether tokens are lower-cased.
        oov_strategy: The vector of an out-of-vocabulary word: "zero", or "hash" for a fixed random one.
        word_vector_settings: The settings that do not apply with `encoder`; None if the model does not support one.
    """

    name: ClassVar[str]
    task: ClassVar[str]
    recipe: ClassVar[TrainingConfig] = TrainingConfig()
    lowercase: ClassVar[bool] = False
    oov_strategy: ClassVar[Literal["zero", "hash"]] = "hash"
    word_vector_settings: ClassVar[tuple[str, ...] | None] = None

    units: int = define_field(100, "Units in each direction of every recurrent layer.", minimum=1)
    dropout: float = define_field(0.2, "Dropout rate on every layer's input.", exclusive_maximum=1)
    encoder: str = define_field(
        "", "Pretrained BERT model that replaces the word vectors and their encoder: NAME[@REVISION] or a directory."
    )
    matching: bool = define_field(True, "Use the matching layers; otherwise only a linear head reads --encoder.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.encoder:
            if not self.matching:
                raise UserError("--nomatching: requires --encoder")
            return
        if self.word_vector_settings is None:
            raise UserError(f"--encoder: is not supported by --model={self.name}")
        for name in self.word_vector_settings:
            if getattr(self, name) != getattr(type(self), name):
                raise UserError(f"--{name}: does not apply with --encoder, which replaces that part of the model")

    @property
    def max_passage_tokens(self) -> int | None:
        """The length to which passages are truncated, if any."""
        return None

    def check_training_config(self, config: TrainingConfig) -> None:
        """Raises UserError if `config` has a setting that this model does not support."""


@dataclass(frozen=True)
class ChoiceConfig(ModelConfig):
    """The settings of every multiple-choice model."""

    task = CHOICE


@dataclass(frozen=True)
class MmnConfig(ChoiceConfig):
    """The Multi-Matching Network (Tang, Cai and Zhuo 2019). The booleans are the ablations of its Table 4."""

    name = "mmn"
    lowercase = True
    oov_strategy = "zero"
    word_vector_settings = ("characters", "gate", "exact_match")

    characters: bool = define_field(True, "Use character-level word embeddings.")
    gate: bool = define_field(True, "Gate the encoder (eq. 3-4); otherwise put a highway layer on the BiGRU.")
    eam1: bool = define_field(True, "Use the first evidence-answer matching module.")
    eam2: bool = define_field(True, "Use the second evidence-answer matching module.")
    qpam: bool = define_field(True, "Use the question-passage-answer matching module.")
    exact_match: str = define_field(
        "any_option",
        "Match passage and question words with all options at once, or encode them again for each option.",
        choices=("any_option", "each_option"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.eam1 or self.eam2 or self.qpam):
            raise UserError("MMN needs at least one of --eam1, --eam2 and --qpam")


@dataclass(frozen=True)
class SpanConfig(ModelConfig):
    """The settings of every span model."""

    task = SPAN

    decoder: str = define_field(
        DEFAULT_DECODER,
        "Span decoder of the dev scores: length bounded by the training answers, any length (the paper's), start first,"
        " or up to 16 tokens.",
        choices=DECODERS,
    )
    passage_cut: int = define_field(0, "Read only this many tokens of a passage, as Loh does; 0 reads them all.")

    @property
    def max_passage_tokens(self) -> int | None:
        return self.passage_cut or None

    def check_training_config(self, config: TrainingConfig) -> None:
        if config.practice_steps:
            raise UserError(f"--practice_steps: is for multiple choice, not for --model={self.name}")


@dataclass(frozen=True)
class MpcmConfig(SpanConfig):
    """Multi-Perspective Context Matching (Wang, Mi, Hamza and Florian 2016), with its ablations and Loh's changes."""

    name = "mpcm"
    recipe = TrainingConfig(learning_rate=1e-4, l2=0.0)
    word_vector_settings = ("characters", "filter")

    characters: bool = define_field(True, "Use character-level word embeddings.")
    filter: bool = define_field(True, "Scale each passage word by its relevancy to the question.")
    full_matching: bool = define_field(True, "Match each position with the whole question's state.")
    max_matching: bool = define_field(True, "Match each position with every question word and keep the maximum.")
    mean_matching: bool = define_field(True, "Match each position with every question word and keep the mean.")
    aggregation: bool = define_field(True, "Run a BiLSTM over the matching vectors.")
    perspectives: int = define_field(50, "Perspectives of each matching; 0 is the plain cosine.")
    join_directions: bool = define_field(False, "Join the two directions before matching, as Loh does.")
    prediction_units: int = define_field(100, "Hidden units of the start and end networks; 0 makes them linear.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.full_matching or self.max_matching or self.mean_matching):
            raise UserError("MPCM needs at least one of --full_matching, --max_matching and --mean_matching")


@dataclass(frozen=True)
class BilstmConfig(SpanConfig):
    """Loh's baseline, which predicts positions from the last states of passage and question."""

    name = "bilstm"
    recipe = TrainingConfig(optimizer="sgd", learning_rate=0.1, epochs=1.5, l2=0.0)

    units: int = define_field(50, "Units in each direction.", minimum=1)
    dropout: float = define_field(0.0, "Dropout rate on every layer's input.", exclusive_maximum=1)
    passage_cut: int = define_field(200, "Positions that the baseline can predict.", minimum=1)


MODELS: dict[str, type[ModelConfig]] = {config.name: config for config in (MmnConfig, MpcmConfig, BilstmConfig)}


def get_model_class(name: Any) -> type[ModelConfig]:
    if name not in tuple(MODELS):  # A tuple, since `name` may be unhashable.
        raise UserError(f"--model must be one of {', '.join(MODELS)}; received {reprlib.repr(name)}")
    return MODELS[name]


@dataclass(frozen=True)
class RunConfig:
    """Everything that determines a run's weights. `dev_data` is empty when it is held out of `train_data`."""

    model: ModelConfig
    training: TrainingConfig
    train_data: str
    dev_data: str
    vectors: str
    init_from: str = ""
    columns: str = ""  # With the next two: how `train_data` and `dev_data` are parsed.
    label_base: int | None = None
    encoding: str = "utf-8"
    teacher: str = ""
    # Settings that hold their default because the stored value does not apply. `flags` omits them.
    unset_names: tuple[str, ...] = dataclasses.field(default=(), compare=False, kw_only=True)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if field.name != "unset_names":
                check_type(f"--{field.name}", getattr(self, field.name), field.type)
        self.model.check_training_config(self.training)
        if self.teacher and self.training.excerpt_epochs and self.model.task == SPAN:
            raise UserError("--excerpt_epochs: cannot be used with a span --teacher, which reads whole passages")
        if self.model.encoder:
            self._check_encoder_settings()
        elif self.training.encoder_learning_rate != TrainingConfig.encoder_learning_rate:
            raise UserError("--encoder_learning_rate: requires --encoder")

    def _check_encoder_settings(self) -> None:
        for name, value in (("vectors", self.vectors), ("practice_steps", self.training.practice_steps)):
            if value:
                raise UserError(f"--{name}: does not apply with --encoder, which uses no word vectors")
        if not self.training.learning_rate:
            raise UserError("--learning_rate=0: must be above 0 with --encoder, whose schedule is proportional to it")

    def flags(self) -> dict[str, Any]:
        """Returns the config as flag names and values."""
        values = dataclasses.asdict(self)
        values = {"model": self.model.name} | values.pop("model") | values.pop("training") | values
        return {name: value for name, value in values.items() if name not in ("unset_names", *self.unset_names)}

    @classmethod
    def from_flags(cls, flags: dict[str, Any]) -> RunConfig:
        """The inverse of `flags`. Model and training settings that are omitted take the paper's values."""
        remaining = dict(flags)

        def pop_fields(config_class: type) -> dict[str, Any]:
            names = [field.name for field in dataclasses.fields(config_class) if not field.kw_only]
            return {name: remaining.pop(name) for name in names if name in remaining}

        model_class = get_model_class(remaining.pop("model", ""))
        model_config = model_class(**pop_fields(model_class))
        training_config = dataclasses.replace(model_class.recipe, **pop_fields(TrainingConfig))
        sources = pop_fields(cls)
        if remaining:
            raise UserError(
                f"{', '.join(f'--{name}' for name in remaining)}: not a setting of --model={model_class.name}"
            )
        return cls(model_config, training_config, **sources)
