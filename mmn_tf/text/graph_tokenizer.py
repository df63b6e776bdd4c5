"""spaCy's English tokenizer in TensorFlow operations, for exports.

The rules and special cases are read from spaCy and follow its algorithm: strip prefixes and suffixes from each word
until a special case or no more affixes are found, then split the remainder at its infixes. RE2 has no lookaround, so a
rule's context is matched as a group and restored. That is one approximation; the other is that only some special cases
are merged again afterwards.
"""

import re
from collections.abc import Iterable

import tensorflow as tf

from mmn_tf import limits
from mmn_tf.text.tokenizer import load_spacy_english

_SPACES = [code for code in range(0x3001) if chr(code).isspace()]
SPACE = "[" + "".join(f"\\x{{{code:x}}}" for code in _SPACES) + "]"

_NO_GROUP = r"(?:\\.|\[(?:\\.|[^\]\\])*\]|[^()\[\\])*"
_RULE = re.compile(rf"(?:\(\?<=({_NO_GROUP})\))?(.+?)(?:\(\?([=!])({_NO_GROUP})\))?")


class GraphTokenizer(tf.Module):
    def __init__(self) -> None:
        super().__init__()
        english = load_spacy_english()
        rules = english.tokenizer.rules
        specials = {word: " ".join(part[min(part)] for part in rules[word]) for word in rules if word.strip()}
        self.specials = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer([*specials], [*specials.values()]), ""
        )
        self.prefix = _build_removal_rule(english.Defaults.prefixes, "^(?:{})")
        self.suffix = _build_removal_rule(english.Defaults.suffixes, "(?:{})$")
        self.infixes = ["({})({})({})".format(*_parse_rule(rule)) for rule in english.Defaults.infixes]
        url = english.tokenizer.url_match.__self__.pattern.removeprefix("(?u)")
        self.url = (
            _convert_to_re2(re.sub(r"\(\?!(?:[^()]|\([^()]*\))*\)", "", url))
            .replace("{2,63}", "{2,}")
            .replace("{0,62}", "*")
        )
        self.merges = []  # Special cases that the rules split before their last character, such as "Mr." in "Mr.Li".
        for last in ".'\u2019:;=":
            stems = (re.escape(word[:-1]) for word in specials if word[1:].endswith(last) and specials[word] == word)
            self.merges.append(rf"(^| )({'|'.join(stems)}) ([{last}])( |$)")

    def __call__(self, texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Tokenises a vector of valid UTF-8 strings. Also returns which are within the limits; the others become ""."""
        within_limits = tf.strings.length(texts, unit="UTF8_CHAR") <= limits.MAX_TEXT_CHARACTERS
        spaced_texts = tf.strings.regex_replace(tf.where(within_limits, texts, ""), SPACE, " ")
        ragged_words = tf.strings.split(spaced_texts)
        words, word_ids = tf.unique(ragged_words.values)
        rows, row_count = ragged_words.value_rowids(), tf.size(texts)
        word_lengths = tf.strings.length(words, unit="UTF8_CHAR")
        max_word_lengths = tf.math.unsorted_segment_max(tf.gather(word_lengths, word_ids), rows, row_count)
        within_limits &= max_word_lengths <= limits.MAX_WORD_CHARACTERS
        is_one_token = word_lengths > limits.MAX_SPLIT_WORD_CHARACTERS
        tokens = tf.where(is_one_token, words, self._split_words(tf.where(is_one_token, "", words)))
        joined = tf.strings.unsorted_segment_join(tf.gather(tokens, word_ids), rows, row_count, " ")
        return tf.where(within_limits, tf.reshape(joined, [-1]), ""), within_limits

    def _split_words(self, words: tf.Tensor) -> tf.Tensor:
        def strip_once(active: tf.Tensor, parts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            before, word, after = tf.unstack(tf.gather(parts, active), 3, axis=1)
            prefix, core, suffix = self._strip_affixes(word)
            stripped = tf.stack([before + " " + prefix, core, suffix + " " + after], 1)
            return tf.boolean_mask(active, core != word), tf.tensor_scatter_nd_update(parts, active[:, None], stripped)

        empty_strings = tf.zeros_like(words)
        start = (tf.range(tf.size(words)), tf.stack([empty_strings, words, empty_strings], 1))
        shapes = (tf.TensorShape([None]), tf.TensorShape([None, 3]))
        _, parts = tf.while_loop(lambda active, _: tf.size(active) > 0, strip_once, start, shapes)
        before, core, after = tf.unstack(parts, 3, axis=1)

        split = core
        for infix in self.infixes * 2:  # Twice, since one match may use up the next one's context.
            split = tf.strings.regex_replace(split, infix, r"\1 \2 \3")
        split, special = tf.where(tf.strings.regex_full_match(core, self.url), core, split), self.specials.lookup(core)
        tokens = tf.strings.regex_replace(
            before + " " + tf.where(special != "", special, split) + " " + after, " +", " "
        )
        for merge in self.merges:
            tokens = tf.strings.regex_replace(tokens, merge, r"\1\2\3\4")
        return tf.strings.strip(tokens)

    def _strip_affixes(self, word: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Strips at most one prefix and one suffix, and fewer if that leaves a special case."""

        def is_special(start: tf.Tensor, end: tf.Tensor) -> tf.Tensor:
            return self.specials.lookup(tf.strings.substr(word, start, end - start)) != ""

        size = tf.strings.length(word)
        zero = tf.zeros_like(size)
        rest = tf.strings.regex_replace(word, *self.prefix, replace_global=False)
        start = tf.where(is_special(zero, size), 0, size - tf.strings.length(rest))
        stem = tf.strings.regex_replace(rest, *self.suffix, replace_global=False)
        end = tf.where(is_special(start, size), size, start + tf.strings.length(stem))
        start = tf.where((end < size) & is_special(zero, end), 0, start)
        prefix, core, suffix = (
            tf.strings.substr(word, a, b - a) for a, b in ((zero, start), (start, end), (end, size))
        )
        return prefix, core, suffix


def compute_span_offsets(
    texts: tf.Tensor, tokens: tf.Tensor, start: tf.Tensor, end: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Converts each row's span from token indices to code points of its text. The empty span (0, 0) is unchanged.

    Over all rows together, the tokens' characters are the texts' other than whitespace, in order. Nothing is padded.
    """
    has_span = end > 0
    codes = tf.strings.unicode_decode(tf.where(has_span, texts, ""), "UTF-8")
    indices = tf.ragged.range(codes.row_lengths()).values[~tf.reduce_any(codes.values[:, None] == _SPACES, 1)]
    split = tf.strings.split(tf.where(has_span, tokens, ""))
    before = tf.cumsum(tf.pad(tf.strings.length(split.values, unit="UTF8_CHAR"), [[1, 0]]))
    first, after = (tf.gather(before, tf.cast(split.row_starts(), tf.int32) + bound) for bound in (start, end))
    indices = tf.pad(tf.cast(indices, tf.int32), [[1, 1]])  # So that the empty span has something to index.
    return tf.where(has_span, tf.gather(indices, first + 1), 0), tf.where(has_span, tf.gather(indices, after) + 1, 0)


def _parse_rule(rule: str) -> tuple[str, str, str]:
    """Returns a rule's lookbehind, body and lookahead, in RE2's syntax."""
    parts = _RULE.fullmatch(rule)
    assert parts, rule
    behind, body, sign, ahead = (_convert_to_re2(part or "") for part in parts.groups())
    return behind, body, f"[^{ahead[1:]}|$" if sign == "!" else ahead


def _build_removal_rule(rules: Iterable[str], anchor: str) -> tuple[str, str]:
    """Returns a pattern and a rewrite that remove the first rule's match and keep its context."""
    alternatives, groups = [], 0
    for behind, body, ahead in (_parse_rule(rule) for rule in rules if rule.strip()):
        alternatives.append((f"({behind})" if behind else "") + f"(?:{body})" + (f"({ahead})" if ahead else ""))
        groups += bool(behind) + bool(ahead)
    return anchor.format("|".join(alternatives)), "".join(f"\\{group + 1}" for group in range(groups))


def _convert_to_re2(pattern: str) -> str:
    return re.sub(r"\\u([0-9a-fA-F]{4})|\\U([0-9a-fA-F]{8})", lambda code: f"\\x{{{code[1] or code[2]}}}", pattern)
