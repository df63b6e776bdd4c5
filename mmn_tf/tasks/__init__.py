"""Multiple choice and span extraction. Importing this package does not import TensorFlow."""

from mmn_tf.config import CHOICE, SPAN
from mmn_tf.example import Example
from mmn_tf.tasks.choice.task import ChoiceTask
from mmn_tf.tasks.span.task import SpanTask
from mmn_tf.tasks.task import Task

TASKS: dict[str, Task] = {CHOICE: ChoiceTask(), SPAN: SpanTask()}


def infer_task(example: Example) -> Task:
    """Returns the task of an example for which no model is given."""
    return TASKS[CHOICE if example.options else SPAN]
