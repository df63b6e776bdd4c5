"""A breakdown of scores as bar charts."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from mmn_tf.evaluation.analysis import Breakdown
from mmn_tf.evaluation.paper_scores import METRIC_LABELS
from mmn_tf.storage import files


def draw_breakdown(breakdown: Breakdown, path: Path) -> None:
    """Writes a PNG with one chart for each aspect."""
    figure = Figure((8, 2.6 * len(breakdown)), layout="constrained")
    for axes, (aspect, groups) in zip(figure.subplots(len(breakdown)), breakdown.items(), strict=True):
        names = [name for name in METRIC_LABELS if any(name in scores for scores in groups.values())]
        names = [name for name in names if not name.endswith("answerable")]  # "Words in the answer" has those groups.
        positions, bar_width = np.arange(len(groups)), 0.8 / len(names)
        for i, name in enumerate(names):
            heights = [scores.get(name, np.nan) for scores in groups.values()]
            axes.bar(positions + (i + 0.5) * bar_width - 0.4, heights, bar_width, label=METRIC_LABELS[name])
        axes.set_xticks(positions, [f"{group}\n({scores['count']:,})" for group, scores in groups.items()], fontsize=8)
        axes.set(xlabel=f"{aspect} (questions)", ylabel="%", ylim=(0, 100), axisbelow=True)
        axes.grid(axis="y", color="0.9")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=3, frameon=False)
    with files.open_atomic(path) as file:
        figure.savefig(file, format="png", dpi=100)
