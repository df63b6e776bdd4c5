import mmn_tf
from experiments.encoder_comparison import SHORT_RECIPE, VARIANTS, train_variant
from experiments.extension_tables import format_encoder_comparison
from mmn_tf.flag_definitions import read_flag_files
from mmn_tf.training.settings import build_run_config
from tests.encoder_helpers import write_encoder
from tests.helpers import EXAMPLES


def test_each_variant_differs_from_the_full_model_in_one_model_setting():
    overrides = dict(SHORT_RECIPE)
    recipe = read_flag_files(overrides.pop("flagfile")) | overrides
    settings = {name: build_run_config(recipe | changes).flags() for name, changes in VARIANTS.items()}
    full = settings.pop("full")
    assert (full["train_data"], full["matching"]) == ("squad:train", True)
    assert [list(dict(each.items() - full.items())) for each in settings.values()] == [["matching"], ["encoder"]]


def test_a_variants_row_has_the_score_of_its_run(tmp_path):
    data, run_directory = str(EXAMPLES / "span.jsonl"), tmp_path / "run"
    settings = {"encoder": str(write_encoder(tmp_path / "bert")), "train_data": data, "cpu_replicas": 1}
    result = train_variant(run_directory, SHORT_RECIPE | VARIANTS["linear_head"] | settings, mmn_tf.read_examples(data))
    row = format_encoder_comparison({"linear_head": result}).splitlines()[-1].split(" | ")
    assert row[1] == "Linear (`--nomatching`)"
    assert row[3:5] == [f"{mmn_tf.evaluate(run_directory, data)['f1']:.1f}", "1"]
