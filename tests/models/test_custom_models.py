"""A user's own model trains, loads, exports and explains with no change to the package."""

import dataclasses
import functools
import re
from unittest import mock

import keras
import pytest
import tensorflow as tf

import mmn_tf
from mmn_tf import layers
from mmn_tf.config import MODELS, ChoiceConfig, define_field
from mmn_tf.models import BUILDERS
from mmn_tf.models.embedders import create_inputs, embed_words
from tests.helpers import EXAMPLES, ROOT


@pytest.fixture(autouse=True)
def restore_model_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(MODELS), mock.patch.dict(BUILDERS):
        yield


def test_documented_span_model_learns_and_exports():
    section = (ROOT / "docs" / "models.md").read_text().partition("## Adding a model")[2]
    namespace = {"__name__": __name__}
    exec(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1], namespace)
    assert namespace["scores"]["f1"] > 80

    mmn_tf.export("runs/attentive", "saved_model")
    outputs = tf.saved_model.load("saved_model").signatures["serving_default"](
        passage=tf.constant(["The lynx lives in Oslo. The otter lives in Lima."]),
        question=tf.constant(["Where does the otter live?"]),
    )
    assert outputs["answer"].numpy().tolist() == [b"Lima"]


@dataclasses.dataclass(frozen=True)
class OptionsOnlyConfig(ChoiceConfig):
    name = "options_only"

    use_bias: bool = define_field(True, "Give the score a bias.")


def build_options_only(config, vector_width, name="score"):
    inputs = create_inputs(config, vector_width)
    (_, _, options), _ = embed_words(config, inputs)
    scores = layers.Linear(1, use_bias=config.use_bias, name=name)(options[:, :, 0])
    return keras.Model(inputs, layers.MaskedLogits(name="logits")(scores, inputs["offered"]))


def test_choice_model_gets_flags_and_an_explanation_page(mmn, tmp_path):
    MODELS["options_only"], BUILDERS["options_only"] = OptionsOnlyConfig, build_options_only
    mmn("train", "--model=options_only", "--nouse_bias", "--train_data=sample:train", "--max_steps=2", "--run_dir=run")
    assert [weight.path for weight in mmn_tf.load("run").ensemble.members[0].model.weights] == ["score/kernel"]
    mmn("explain", "run", f"--input={EXAMPLES / 'choice.jsonl'}", "--output=page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.count('<span class="tag">Model</span>') == page.count('<p class="passage">') == 3


def test_unnamed_layer_is_rejected_before_the_run_is_written(tmp_path):
    MODELS["options_only"], BUILDERS["options_only"] = (
        OptionsOnlyConfig,
        functools.partial(build_options_only, name=None),
    )
    with pytest.raises(mmn_tf.UserError, match=r"'linear(_\d+)?/kernel' has a generated or duplicate name"):
        mmn_tf.train("run", "options_only", "sample:dev", vectors="sample", cpu_replicas=1)
    assert not (tmp_path / "run" / "run.json").exists()
