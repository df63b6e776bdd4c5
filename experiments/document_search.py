"""Scores `mmn ask` on SQuAD dev, one file an article: python -m experiments.document_search MODEL [--stride=N]

Writes experiments/results/document_search/MODEL.json.
"""

import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from absl import app, flags
from tqdm import tqdm

import mmn_tf
from experiments.markdown import RESULTS
from mmn_tf.documents.index import DocumentIndex, IndexCache
from mmn_tf.documents.search import SHORTLIST_SIZE, PassageReader, find_answers
from mmn_tf.runtime import start_tensorflow
from mmn_tf.storage import files
from mmn_tf.tasks.span.metrics import compute_squad_metrics


class Question(NamedTuple):
    path: Path  # Of its article.
    text: str
    answers: list[str]


def measure_document_search(model: str, squad_path: Path, stride: int = 1) -> dict[str, Any]:
    """Returns scores and rates in percent, over every `stride`-th question of a file in SQuAD v1.1's format."""
    reader, forced_reader = mmn_tf.load(model), mmn_tf.load(model, force_answer=True)
    with tempfile.TemporaryDirectory() as directory:
        questions = write_articles(squad_path, Path(directory))[::stride]
        paths, index_cache = sorted(Path(directory).iterdir()), IndexCache()
        index = index_cache.load_index(paths)
        return {
            "model": Path(model).name,
            "stride": stride,
            "file_count": len(paths),
            "question_count": len(questions),
            "force_answer": _score_answers(forced_reader, index, questions, SHORTLIST_SIZE),
            "top_passage": _score_answers(forced_reader, index, questions, 1),
            "default": _score_answers(reader, index, questions, SHORTLIST_SIZE),
            "abstention_without_article": 100
            * statistics.fmean(
                not find_answers(reader, index_cache.load_index(p for p in paths if p != question.path), question.text)
                for question in tqdm(questions, leave=False, disable=None)
            ),
        }


def write_articles(squad_path: Path, output_directory: Path) -> list[Question]:
    """The files are numbered, so that retrieval gains nothing from the articles' titles."""
    questions = []
    for index, article in enumerate(files.read_json(squad_path)["data"]):
        path = output_directory / f"article{index:03}.txt"
        path.write_text("\n\n".join(paragraph["context"] for paragraph in article["paragraphs"]), "utf-8")
        questions += [
            Question(path, record["question"], [answer["text"] for answer in record["answers"]])
            for paragraph in article["paragraphs"]
            for record in paragraph["qas"]
        ]
    return questions


def _score_answers(
    reader: PassageReader, index: DocumentIndex, questions: Sequence[Question], shortlist_size: int
) -> dict[str, float]:
    rows = []
    for question in tqdm(questions, leave=False, disable=None):
        answer = next(iter(find_answers(reader, index, question.text, shortlist_size=shortlist_size)), None)
        metrics = compute_squad_metrics(answer.answer if answer else None, question.answers)
        rows.append(
            metrics | {"correct_file": bool(answer and answer.path == str(question.path)), "abstention": not answer}
        )
    return {name: 100 * statistics.fmean(row[name] for row in rows) for name in rows[0]}


def _main(argv: list[str]) -> None:
    if len(argv) != 2:
        raise app.UsageError("name one model")
    start_tensorflow()
    squad_path = files.get_data_directory() / "squad" / "dev-v1.1.json"
    result = measure_document_search(argv[1], squad_path, flags.FLAGS.stride)
    files.write_json(RESULTS / "document_search" / f"{result['model']}.json", result, indent=1)


if __name__ == "__main__":
    flags.DEFINE_integer("stride", 1, "Asks every N-th question.", lower_bound=1)
    app.run(_main)
