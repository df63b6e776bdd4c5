"""Reading comprehension with the Multi-Matching Network and Multi-Perspective Context Matching.

>>> import mmn_tf
>>> mmn_tf.load("mpcm-squad").answer("Ana lives in Oslo.", "Where does Ana live?").answer
'Oslo'
"""

from typing import TYPE_CHECKING, Any

from mmn_tf import hardware
from mmn_tf.errors import UserError
from mmn_tf.example import Example

if TYPE_CHECKING:
    from mmn_tf.api import evaluate, export, load, read_examples, train

__all__ = ["Example", "UserError", "evaluate", "export", "hardware", "load", "read_examples", "train"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    """Imports the functions on first use, so that `mmn --help` and `mmn_tf.layers` do not load the whole package."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from mmn_tf import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
