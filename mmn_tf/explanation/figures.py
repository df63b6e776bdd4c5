"""Attention plots in PNG format. Tokens are on the vertical axis, to fit TensorBoard's narrow cards."""

import io
import textwrap
import warnings

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_MAX_TOKENS = 36  # The size of the window around a passage's maximum value.


def plot_attention_map(attention: np.ndarray, query_tokens: list[str], key_tokens: list[str], title: str) -> bytes:
    attention = attention[: len(query_tokens), : len(key_tokens)].T
    window = _find_peak_window(attention.sum(1))
    figure, axes = _create_token_axes(key_tokens[window], title)
    figure.colorbar(axes.imshow(attention[window], cmap="Blues", vmin=0, aspect="auto"), aspect=40)
    axes.set_xticks(range(len(query_tokens)), [token[:14] for token in query_tokens], rotation=90, parse_math=False)
    return _encode_png(figure)


def plot_span_probabilities(start: np.ndarray, end: np.ndarray, tokens: list[str], title: str) -> bytes:
    window = _find_peak_window(start + end)
    figure, axes = _create_token_axes(tokens[window], title)
    for shift, name, values in ((-0.2, "start", start[window]), (0.2, "end", end[window])):
        axes.barh(np.arange(len(values)) + shift, values, 0.4, label=name)
    axes.set(xlabel="probability", xlim=(0, 1), ylim=(len(values), -1))
    axes.legend(frameon=False)
    return _encode_png(figure)


def _find_peak_window(values: np.ndarray) -> slice:
    first = max(0, min(int(values.argmax()) - _MAX_TOKENS // 2, len(values) - _MAX_TOKENS))
    return slice(first, min(first + _MAX_TOKENS, len(values)))


def _create_token_axes(tokens: list[str], title: str) -> tuple[Figure, Axes]:
    figure = Figure((4.2, 2.2 + 0.16 * len(tokens)), layout="constrained")
    figure.suptitle(textwrap.fill(" ".join(title.split()), 46, max_lines=2), fontsize=10, parse_math=False)
    axes = figure.add_subplot()
    axes.set_yticks(range(len(tokens)), [token[:14] for token in tokens], parse_math=False)
    return figure, axes


def _encode_png(figure: Figure) -> bytes:
    png = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # The font lacks some of the characters that passages contain.
        figure.savefig(png, format="png", dpi=80)
    return png.getvalue()
