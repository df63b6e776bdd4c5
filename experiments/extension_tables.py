"""The tables of results beyond the papers: models that can abstain, encoders, and document search."""

from experiments.markdown import Result, format_score, format_table

_DISTILBERT_F1 = 87.1  # Published for distilbert/distilbert-base-cased-distilled-squad on SQuAD 1.1 dev.
_TINYROBERTA_F1 = 82.0  # Published for deepset/tinyroberta-squad2 on SQuAD 2.0 dev.


def format_squad2_table(results: dict[str, Result]) -> str:
    """Takes results on SQuAD 1.1 dev, of runs whose own dev data is SQuAD 2.0's."""
    rows: list[list[object]] = [
        ["*DistilBERT, published*", "", _DISTILBERT_F1, "", "", "", ""],
        ["*tinyroberta-squad2, published*", "", "", "", _TINYROBERTA_F1, "", ""],
    ]
    for name, result in results.items():
        calibration, evaluation = result["training"]["calibration"], result["training"]["best"]
        rows.append(
            [
                f"`{name}`",
                *(format_score(result, metric) for metric in ("exact_match", "f1")),
                *(f"{calibration['scores'][metric]:.1f}" for metric in ("exact_match", "f1")),
                f"{calibration['expected_calibration_error']:.3f}",
                f"{evaluation['epoch']:.2f}",
            ]
        )
    metrics = [f"SQuAD {version} {metric}" for version in ("1.1", "2.0") for metric in ("EM", "F1")]
    return format_table(["Model", *metrics, "Calibration error", "Epochs"], rows)


def format_encoder_comparison(results: dict[str, Result]) -> str:
    """Takes the results of `experiments.encoder_comparison`."""
    rows = [
        [
            f"`{result['encoder'].partition('@')[0]}`",
            "Matching layers and linear" if result["matching"] else "Linear (`--nomatching`)",
            *(f"{result['scores'][metric]:.1f}" for metric in ("exact_match", "f1")),
            result["training"]["steps"],
            f"{result['training']['best']['cpu_seconds'] / 60:.0f}",
        ]
        for result in results.values()
    ]
    return format_table(["Backbone", "Head", "Exact match", "F1", "Steps", "Core-minutes"], rows)


def format_search_table(results: dict[str, Result]) -> str:
    """Takes the results of `experiments.document_search`."""
    rows = [
        [
            f"`{name}`",
            f"{result['question_count']:,} (`--stride={result['stride']}`)",
            *(f"{result[method]['f1']:.1f}" for method in ("force_answer", "top_passage", "default")),
            f"{result['default']['abstention']:.0f}%",
            f"{result['abstention_without_article']:.0f}%",
        ]
        for name, result in results.items()
    ]
    f1_labels = ["F1 with `--force_answer`", "The same from BM25's top passage alone", "F1 by default"]
    return format_table(["Model", "Questions", *f1_labels, "Abstains", "Abstains without the article"], rows)
