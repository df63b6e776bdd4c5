import pytest

from experiments import markdown
from experiments.ablation_table import format_ablation_table
from experiments.bench.tables import format_speed_tables
from experiments.report import format_report_tables
from mmn_tf.storage import files


def test_filling_a_block_leaves_the_rest_of_the_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("Before\n<!-- a -->\nold\n<!-- /a -->\nAfter\n")
    markdown.replace_block(page, "a", markdown.format_table(["x"], [[r"\1"]]))
    assert page.read_text() == "Before\n<!-- a -->\n| x |\n| --- |\n| \\1 |\n<!-- /a -->\nAfter\n"
    with pytest.raises(ValueError, match="one block named b"):
        markdown.replace_block(page, "b", "")


def test_the_pages_show_the_stored_measurements():
    speed_tables = format_speed_tables(files.read_json(markdown.RESULTS / "speed" / "latest.json"))
    for (page, name), table in (speed_tables | format_report_tables()).items():
        assert f"<!-- {name} -->\n{table}\n<!-- /{name} -->" in (markdown.ROOT / page).read_text("utf-8")


def ablation(flags, accuracy, margin):
    training = {"evaluations": [{"cpu_seconds": 120}], "hardware": "a CPU"}
    method = {"model": "mmn", "data": "race:dev", "command": f"mmn train {flags}", "seed": 0, "training": training}
    return method | {"scores": {"accuracy": accuracy}, "margins": {"accuracy": margin}}


def test_an_ablation_is_significant_only_beyond_the_combined_interval_and_in_the_papers_direction():
    results = {
        "mmn_no_eams": ablation("--eam1=False --eam2=False", 45.1, 4),
        "mmn_no_gate": ablation("--gate=False", 55.1, 4),
        "mmn_no_qpam": ablation("--qpam=False", 44.9, 4),
    }
    assert format_ablation_table("mmn", results | {"mmn_full": ablation("", 50, 3)}).splitlines()[-4:] == [
        "| The full model | 50.0 ± 3.0 |  |  |  | 2 |",
        "| `--noeam1 --noeam2` | 45.1 ± 4.0 | -4.9 | -4.3 | within noise | 2 |",
        "| `--nogate` | 55.1 ± 4.0 | +5.1 | -2.5 | reversed | 2 |",
        "| `--noqpam` | 44.9 ± 4.0 | -5.1 | -7.3 | significant | 2 |",
    ]


@pytest.mark.parametrize("budget", ["--epochs=3.0", "--epochs=1.0 --max_steps=9", ""])
def test_an_ablation_on_another_budget_gets_no_verdict(budget):
    results = {"mmn_full": ablation("--epochs=1.0", 50, 1), "mmn_no_qpam": ablation(f"--qpam=False {budget}", 40, 1)}
    assert "not comparable" in format_ablation_table("mmn", results)
