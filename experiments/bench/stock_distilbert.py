"""DistilBERT's prediction in PyTorch: python -m experiments.bench.stock_distilbert QUESTIONS.jsonl"""

import itertools
import json
import sys
from pathlib import Path

import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from experiments.bench.baseline import BATCH
from experiments.bench.progress import repeat_workload, report_progress

MODEL = "distilbert/distilbert-base-cased-distilled-squad"


def repeat_prediction(path: Path) -> None:
    """Predicts in float32, in length-sorted batches. Truncation to 512 pieces and argmax decoding favour it."""
    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModelForQuestionAnswering.from_pretrained(MODEL).eval()
    records = [json.loads(line) for line in path.read_text("utf-8").splitlines()]

    @torch.inference_mode()
    def predict(records: list[dict[str, str]]) -> None:
        texts = ([record[name] for record in records] for name in ("question", "passage"))
        rows = sorted(tokenizer(*texts, truncation="only_second", max_length=512)["input_ids"], key=len)
        for batch in itertools.batched(rows, BATCH, strict=False):
            outputs = model(**tokenizer.pad({"input_ids": list(batch)}, return_tensors="pt"))
            torch.stack([outputs.start_logits, outputs.end_logits]).argmax(-1).tolist()

    predict(records[:4])
    report_progress(4)
    repeat_workload(lambda: predict(records), len(records))


if __name__ == "__main__":
    repeat_prediction(Path(sys.argv[1]))
