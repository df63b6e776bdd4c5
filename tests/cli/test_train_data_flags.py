import csv

from mmn_tf.datasets import synthetic
from mmn_tf.runs import Run
from mmn_tf.training.preparation import prepare_training_inputs
from tests.helpers import CHOICE_RUN


def test_run_stores_data_flags_and_rereads_data_without_them(mmn, tmp_path):
    records = list(synthetic.generate_records("dev", "choice"))[:10]
    with (tmp_path / "in.csv").open("w", newline="", encoding="utf-16") as file:
        rows = [[r["passage"], r["question"], *r["options"], "ABCD".index(r["answer"])] for r in records]
        csv.writer(file).writerows([["Text", "Stem", *"WXYZ", "Key"], *rows])
    run_directory = tmp_path / "run"
    mmn(
        *("train", f"--init_from={CHOICE_RUN}", f"--train_data={tmp_path / 'in.csv'}", f"--run_dir={run_directory}"),
        *("--columns=passage=Text,question=Stem,options=W+X+Y+Z,answer=Key", "--label_base=0", "--encoding=utf-16"),
        *("--max_steps=1", "--cpu_replicas=1"),
    )
    inputs = prepare_training_inputs(Run.find(run_directory).config, run_directory)
    actual = {item.example.passage: "ABCD"[item.example.label] for item in (*inputs.train, *inputs.dev)}
    assert actual == {record["passage"]: record["answer"] for record in records}
