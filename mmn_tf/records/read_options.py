"""How a data file is parsed: the values of `--columns`, `--label_base` and `--encoding`."""

import codecs
import functools
import re
from dataclasses import dataclass

from mmn_tf.config import check_type
from mmn_tf.errors import UserError

MAPPABLE_FIELDS = ("id", "passage", "question", "options", "answer", "answers", "answer_start", "is_impossible")


@dataclass(frozen=True)
class ReadOptions:
    """Parsing options for a user's file. Named data sets, such as `race:dev`, ignore them.

    Attributes:
        columns: `FIELD=NAME` pairs separated by commas. The `NAME` of `options` may be several joined by `+`.
        label_base: If 0 or 1, a numeric answer is an option index that counts from this value.
        encoding: The codec of a text file.
    """

    columns: str = ""
    label_base: int | None = None
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        check_type("--columns", self.columns, str)
        check_type("--encoding", self.encoding, str)
        parse_columns(self.columns)
        if self.label_base not in (None, 0, 1):
            raise UserError(f"--label_base must be 0 or 1; received {self.label_base!r}")
        try:
            "".encode(self.encoding)
        except LookupError, ValueError:
            raise UserError(
                f"--encoding={self.encoding} is not a text encoding; examples: utf-8, utf-16, cp1252, gb18030"
            ) from None

    @property
    def codec(self) -> str:
        """The name to pass to `open`. For UTF-8 it is the codec that also skips a byte-order mark."""
        return "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding


def normalize_name(name: str) -> str:
    """Returns a key or column name without letter case, outer whitespace or separators between words."""
    return re.sub(r"(?<=[^\s_-])[\s_-]+(?=[^\s_-])", "", name.lstrip("\ufeff").strip().casefold())


@functools.lru_cache(maxsize=16)
def parse_columns(columns: str) -> dict[str, list[str]]:
    """Returns the file's own names for each field in a `--columns` value. Only `options` can have several."""
    mapping: dict[str, list[str]] = {}
    for pair in filter(str.strip, re.split(r",(?=[^,=]*=|\s*$)", columns)):  # A name may contain commas.
        field, _, value = map(str.strip, pair.partition("="))
        field = field.lower()
        names = [name.strip() for name in value.split("+")] if field == "options" else [value]
        if field not in MAPPABLE_FIELDS or not all(names):
            raise UserError(
                f"--columns: expected FIELD=NAME with FIELD one of {', '.join(MAPPABLE_FIELDS)}; received {pair!r}"
            )
        if field in mapping:
            raise UserError(f"--columns: the field {field} is mapped twice")
        mapping[field] = names
    all_names = [normalize_name(name) for names in mapping.values() for name in names]
    if duplicates := [name for name in all_names if all_names.count(name) > 1]:
        raise UserError(f"--columns: the name {duplicates[0]!r} is used twice")
    return mapping


DEFAULT_READ_OPTIONS = ReadOptions()
