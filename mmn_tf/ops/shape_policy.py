"""The shapes to which training batches are padded on each backend. Padding changes no result."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

PASSAGE_LENGTH_BITS = 4  # Passage lengths are bucketed, and on a CPU padded, to this many significant bits.
PREDICTION_LENGTH_BITS = 5  # The same in prediction, which does not pad to the bucket.
EXPORT_LENGTH_BITS = 2  # The same in an export, whose batches are too small to fill finer buckets.
SHORT_TEXT_BUCKET_BITS = 2  # Within a passage bucket, examples are ordered by their short text's length.
_SHORT_LENGTH_BITS = 3  # Questions and options are padded to this many significant bits.
_WORD_COUNT_MULTIPLE = 256

_MAX_BUCKET_COUNT = 6
_MIN_BUCKET_SAVING = 0.03  # A bucket must save this fraction of the estimated time to be worth its compilation.


class BatchShape(NamedTuple):
    row_count: int
    word_count: int  # Distinct words.
    passage_length: int
    question_length: int
    option_count: int = 0
    option_length: int = 0
    window_count: int = 0  # A pretrained encoder's input sequences, over all rows.
    window_length: int = 0


type ShapePolicy = Callable[[BatchShape], BatchShape]


def round_up_size(size: int, bit_count: int) -> int:
    """The smallest number that is at least `size` and has at most `bit_count` significant bits."""
    return size + -size % (1 << max(size.bit_length() - bit_count, 0))


def keep_shape(shape: BatchShape) -> BatchShape:
    """The policy for cuDNN, which takes any shape."""
    return shape


def round_shape(shape: BatchShape) -> BatchShape:
    """The policy for the CPU, where oneDNN compiles and caches a kernel for each shape."""
    return shape._replace(
        word_count=shape.word_count + -shape.word_count % _WORD_COUNT_MULTIPLE,
        passage_length=round_up_size(shape.passage_length, PASSAGE_LENGTH_BITS),
        question_length=round_up_size(shape.question_length, _SHORT_LENGTH_BITS),
        option_length=round_up_size(shape.option_length, _SHORT_LENGTH_BITS),
        window_length=round_up_size(shape.window_length, PASSAGE_LENGTH_BITS),
    )


class StaticBuckets:
    """The policy for XLA, which compiles the whole step for each shape: pads to the cheapest bucket that fits."""

    def __init__(self, buckets: Sequence[BatchShape]) -> None:
        self.buckets = sorted(buckets, key=_estimate_time)

    @classmethod
    def fit(cls, samples: Sequence[BatchShape], max_count: int = _MAX_BUCKET_COUNT) -> StaticBuckets:
        """Starts from one bucket that fits all `samples`, and greedily adds those that save the most time."""
        shapes = np.array([round_shape(sample) for sample in samples])
        lengths = shapes[:, BatchShape._fields.index("passage_length")]
        candidates = [
            BatchShape(*np.quantile(shapes[lengths <= length], quantile, axis=0, method="higher").tolist())._replace(
                passage_length=int(length)
            )
            for length, quantile in itertools.product(np.unique(lengths), (0.9, 0.97, 0.99, 1))
        ]
        # [candidates, samples]. The last candidate fits every sample.
        times = np.array([np.where((shapes <= shape).all(1), _estimate_time(shape), np.inf) for shape in candidates])
        selected = [len(candidates) - 1]
        while len(selected) < max_count:
            current_times = times[selected].min(0)
            totals = np.minimum(times, current_times).sum(1)
            if totals.min() > (1 - _MIN_BUCKET_SAVING) * current_times.sum():
                break
            selected.append(int(totals.argmin()))
        return cls([candidates[index] for index in selected])

    def __call__(self, shape: BatchShape) -> BatchShape:
        """A batch that exceeds every bucket gets a new one, and so one more compilation. No text is truncated."""
        for bucket in self.buckets:
            if all(size <= limit for size, limit in zip(shape, bucket, strict=True)):
                return bucket
        self.buckets.append(BatchShape(*(round_up_size(size, 2) for size in shape)))
        return self.buckets[-1]


def _estimate_time(shape: BatchShape) -> float:
    """In arbitrary units. An RNN time step has a fixed cost and a cost for each row; a word piece has a fixed cost."""
    step_count = 2 * shape.passage_length + shape.question_length + 3 * shape.option_length
    encoder_time = 8 * shape.window_count * shape.window_length
    return step_count * (32 + shape.row_count * max(shape.option_count / 4, 1)) + shape.word_count + encoder_time
