"""Parses a list or mapping that is stored in one table cell."""

import ast
import contextlib
import json
import re
import warnings
from typing import Any

_STRING = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
_STRING_AND_NEXT_QUOTE = re.compile(rf"""({_STRING})(\s*(?=['"]))?""")


def parse_literal(value: Any) -> Any:
    """Returns the list or dict that a string holds as JSON or as Python or NumPy prints it; otherwise `value`."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(value)
    # NumPy prints no commas between strings, which Python would concatenate.
    source = _STRING_AND_NEXT_QUOTE.sub(lambda match: match[1] + ("" if match[2] is None else ","), value.strip())
    with (
        contextlib.suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        return ast.literal_eval(_NumpyCallRemover().visit(ast.parse(source, mode="eval")))
    return value


class _NumpyCallRemover(ast.NodeTransformer):
    """Replaces `array(x, dtype=...)` and `np.int64(x)` by `x`."""

    def visit_Call(self, node: ast.Call) -> Any:
        is_numpy = re.fullmatch(r"array|np\.\w+", ast.unparse(node.func)) and len(node.args) == 1
        return self.visit(node.args[0]) if is_numpy else node
