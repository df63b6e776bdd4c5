"""BERT's tokenizer and encoder, and the reading of windows, in plain Python and NumPy."""

import math
import string
import unicodedata

import numpy as np

CJK_RANGES = [(0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x2A6DF)]


def split_word(word, pieces, lowercase=True):
    if lowercase:
        word = "".join(c.lower() for c in unicodedata.normalize("NFD", word) if unicodedata.category(c) != "Mn")
    spaced = ""
    for character in word:
        category, is_cjk = unicodedata.category(character), any(a <= ord(character) <= b for a, b in CJK_RANGES)
        if category not in ("Cc", "Cf", "Co") and character != "\ufffd":
            is_isolated = is_cjk or category.startswith("P") or character in string.punctuation
            spaced += f" {character} " if is_isolated else character
    return [piece for fragment in spaced.split() for piece in split_fragment(fragment, pieces)][:16] or ["[UNK]"]


def split_fragment(fragment, pieces):
    result, start = [], 0
    while start < len(fragment):
        marker = "##" if start else ""
        ends = [end for end in range(start + 1, len(fragment) + 1) if marker + fragment[start:end] in pieces]
        if not ends or len(fragment) > 100:
            return ["[UNK]"]
        result.append(marker + fragment[start : ends[-1]])
        start = ends[-1]
    return result


def run_bert(weights, head_count, ids, positions, segments, mask):
    """`weights` has Hugging Face's names."""

    def apply_dense(name, x):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def normalize(name, x):
        x = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        return x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    rows = {"word": ids, "position": positions, "token_type": segments}
    x = sum(weights[f"embeddings.{name}_embeddings.weight"][list(rows[name])].astype(np.float64) for name in rows)
    x = normalize("embeddings", x)
    for layer in sorted({name.partition(".attention")[0] for name in weights if ".attention" in name}):
        projections = [apply_dense(f"{layer}.attention.self.{name}", x) for name in ("query", "key", "value")]
        heads = []
        for query, key, value in zip(*(np.split(y, head_count, 1) for y in projections), strict=True):
            attention = np.exp(query @ key.T / math.sqrt(query.shape[1])) * mask
            heads.append(attention / attention.sum(1, keepdims=True) @ value)
        x = normalize(f"{layer}.attention.output", x + apply_dense(f"{layer}.attention.output.dense", np.hstack(heads)))
        y = apply_dense(f"{layer}.intermediate.dense", x)
        y *= (1 + np.tanh(math.sqrt(2 / math.pi) * (y + 0.044715 * y**3))) / 2
        x = normalize(f"{layer}.output", x + apply_dense(f"{layer}.output.dense", y))
    return x


def encode_words(weights, head_count, pieces, passage, question, options):
    """Takes lists of words. Returns the states of the words that are read: one array for each text, in that order."""
    max_positions = len(weights["embeddings.position_embeddings.weight"])

    def list_entries(text_index, words):
        return [(piece, (text_index, i)) for i, word in enumerate(words) for piece in split_word(word, pieces)]

    separator, passage_entries = [("[SEP]", None)], list_entries(0, passage)
    question_entries = [("[CLS]", None), *list_entries(1, question)[: max_positions // 4], *separator]
    prefix = [(*entry, position, 0, 0) for position, entry in enumerate(question_entries)]
    for number, option in enumerate(options, 1):
        entries = list_entries(1 + number, option)[: max_positions // 8] + separator
        prefix += [(*entry, position, 0, number) for position, entry in enumerate(entries, len(question_entries))]
    first_position = max(entry[2] for entry in prefix) + 1
    capacity = max_positions - first_position - 1
    last_start = max(len(passage_entries) - capacity, 0)
    step_count = math.ceil(last_start / (capacity - capacity // 4))
    starts = [step * last_start // max(step_count, 1) for step in range(step_count + 1)]

    states_by_word = {}
    for start in starts:
        excerpt = passage_entries[start : start + capacity] + separator
        window = prefix + [(*entry, position, 1, 0) for position, entry in enumerate(excerpt, first_position)]
        window_pieces, words, positions, segments, numbers = zip(*window, strict=True)
        mask = np.array([[a == b or 0 in (a, b) for b in numbers] for a in numbers])
        states = run_bert(weights, head_count, [*map(pieces.index, window_pieces)], positions, segments, mask)
        for index, (word, state) in enumerate(zip(words, states, strict=True), start - len(prefix)):
            best_start = max(starts, key=lambda other: min(index - other, other + capacity - 1 - index))
            if word and (word[0] > 0 or best_start == start):
                states_by_word.setdefault(word, []).append(state)
    return [
        np.array([np.mean(states_by_word[word], 0) for word in sorted(states_by_word) if word[0] == text_index])
        for text_index in range(2 + len(options))
    ]
