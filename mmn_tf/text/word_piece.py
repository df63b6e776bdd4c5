"""BERT's normalisation and WordPiece algorithm in core TensorFlow operations, so that an export needs no others."""

import functools
import unicodedata
from collections.abc import Mapping

import tensorflow as tf

MAX_WORD_PIECES = 16  # A word's further pieces are dropped.

_MAX_FRAGMENT_CHARACTERS = 100  # BERT's limit. A longer fragment is one unknown piece.
_CODE_POINT_COUNT = 0x30000  # No later code point has a lower-case form or a decomposition.
_REMOVED_CHARACTER = r"[\p{Cc}\p{Cf}\p{Co}\x{FFFD}]"
# Punctuation, ASCII symbols and CJK ideographs.
_ISOLATED_CHARACTER = (
    r"[\p{P}[:punct:]\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF}"
    r"\x{20000}-\x{2A6DF}\x{2A700}-\x{2CEAF}\x{2F800}-\x{2FA1F}]"
)


class WordPieceTokenizer(tf.Module):
    """Splits each word into fragments at punctuation, and each fragment into its longest-first vocabulary pieces."""

    def __init__(self, piece_ids: Mapping[str, int], unknown_id: int, lowercase: bool, strip_accents: bool) -> None:
        super().__init__()
        self.unknown_id = unknown_id
        self.max_piece_bytes = max(len(piece.removeprefix("##").encode()) for piece in piece_ids)
        self.piece_ids = _create_table(piece_ids, -1)
        self.replacements = _create_table(_list_replacements(lowercase, strip_accents), " ")

    def __call__(self, words: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the piece ids, [words, MAX_WORD_PIECES], and their counts, [words].

        A word that normalisation removes entirely is one unknown piece.
        """
        fragments = tf.strings.split(self._normalize_words(words))[:, :MAX_WORD_PIECES]
        fragment_indices, ids = self._match_pieces(fragments.values)
        word_indices = tf.gather(fragments.value_rowids(), fragment_indices)
        pieces = tf.RaggedTensor.from_value_rowids(ids, word_indices, fragments.nrows(), validate=False)
        counts = tf.clip_by_value(tf.cast(pieces.row_lengths(), tf.int32), 1, MAX_WORD_PIECES)
        return pieces.to_tensor(self.unknown_id, shape=[None, MAX_WORD_PIECES]), counts

    def _normalize_words(self, words: tf.Tensor) -> tf.Tensor:
        characters = tf.strings.unicode_split(tf.strings.unicode_transcode(words, "UTF-8", "UTF-8"), "UTF-8")
        replaced = self.replacements.lookup(characters.values)
        characters = characters.with_values(tf.where(replaced == " ", characters.values, replaced))
        words = tf.strings.regex_replace(tf.strings.reduce_join(characters, 1), _REMOVED_CHARACTER, "")
        return tf.strings.regex_replace(words, _ISOLATED_CHARACTER, r" \0 ")

    def _match_pieces(self, fragments: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns each piece's fragment index and id, in order. Each iteration matches one piece of all fragments."""
        lengths = tf.range(self.max_piece_bytes, 0, -1)

        def match_prefixes(active: tf.Tensor, remainders: tf.Tensor, indices: tf.Tensor, ids: tf.Tensor) -> list:
            marker = tf.where(tf.size(ids) == 0, "", "##")
            prefixes = tf.strings.substr(remainders[:, None], tf.zeros_like(lengths), lengths)
            candidates = self.piece_ids.lookup(marker + prefixes)
            longest = tf.argmax(tf.where(candidates >= 0, lengths, 0), 1, tf.int32)
            matched_ids, byte_counts = tf.gather(candidates, longest, batch_dims=1), tf.strings.length(remainders)
            offsets = tf.minimum(tf.gather(lengths, longest), byte_counts)
            remainders = tf.strings.substr(remainders, offsets, byte_counts)
            is_active = (matched_ids >= 0) & (offsets < byte_counts)
            results = tf.concat([indices, active], 0), tf.concat([ids, matched_ids], 0)
            return [active[is_active], remainders[is_active], *results]

        is_too_long = tf.strings.length(fragments, unit="UTF8_CHAR") > _MAX_FRAGMENT_CHARACTERS
        all_indices, empty = tf.range(tf.size(fragments)), tf.zeros([0], tf.int32)
        *_, indices, ids = tf.while_loop(
            lambda active, *_: tf.size(active) > 0,
            match_prefixes,
            [all_indices[~is_too_long], fragments[~is_too_long], empty, empty],
            [tf.TensorShape([None])] * 4,
        )
        is_unknown = is_too_long | (tf.math.unsorted_segment_min(ids, indices, tf.size(fragments)) < 0)
        is_kept, unknown_indices = ~tf.gather(is_unknown, indices), all_indices[is_unknown]
        indices = tf.concat([indices[is_kept], unknown_indices], 0)
        ids = tf.concat([ids[is_kept], tf.fill(tf.shape(unknown_indices), self.unknown_id)], 0)
        order = tf.argsort(indices, stable=True)
        return tf.gather(indices, order), tf.gather(ids, order)


def _create_table(entries: Mapping[str, int | str], default: int | str) -> tf.lookup.StaticHashTable:
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([*entries], [*entries.values()]), default)


@functools.cache
def _list_replacements(lowercase: bool, strip_accents: bool) -> dict[str, str]:
    """Returns the characters that normalisation changes, since TensorFlow has no Unicode decomposition."""
    replacements = {" ": " "}  # A table cannot be empty.
    for character in map(chr, range(_CODE_POINT_COUNT)):
        text = character
        if strip_accents:
            text = "".join(part for part in unicodedata.normalize("NFD", text) if unicodedata.category(part) != "Mn")
        if (text := text.lower() if lowercase else text) != character:
            replacements[character] = text
    return replacements
