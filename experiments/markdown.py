"""Generated tables inside Markdown pages."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "experiments" / "results"

type Result = dict[str, Any]  # What `experiments.record` writes.


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows))


def format_score(result: Result, name: str) -> str:
    margin = f" ± {result['margins'][name]:.1f}" if name in result["margins"] else ""
    return f"{result['scores'][name]:.1f}{margin}"


def replace_block(page: Path, name: str, text: str) -> None:
    """Replaces the text between `<!-- name -->` and `<!-- /name -->`."""
    pattern = re.compile(f"(?<=<!-- {name} -->\n).*?(?=<!-- /{name} -->)", re.DOTALL)
    replaced, count = pattern.subn(lambda _: text + "\n", page.read_text("utf-8"))
    if count != 1:
        raise ValueError(f"{page} must have one block named {name}")
    page.write_text(replaced, "utf-8")
