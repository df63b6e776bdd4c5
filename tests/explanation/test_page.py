import html
import re

import numpy as np
import pytest

from mmn_tf.example import Example
from mmn_tf.explanation.mmn import MmnExplainer, compute_evidence
from mmn_tf.text.tokenized_example import TokenizedExample
from tests.helpers import CHOICE_RUN, SPAN_RUN, write_lines

MARKUP = '<script>alert("x")</script> & {{ 1 + 1 }}'
PASSAGE = f"The lynx lives in Oslo.\n{MARKUP} The otter lives in Lima."


@pytest.mark.parametrize(("run", "options", "views"), [(CHOICE_RUN, ["Lima", MARKUP, ""], 5), (SPAN_RUN, [], 5)])
def test_page_escapes_user_text(run, options, views, mmn, tmp_path):
    record = {"id": MARKUP, "passage": PASSAGE, "question": f"Where does the otter live? {MARKUP}", "options": options}
    record["answer"] = MARKUP
    mmn(
        "explain",
        run,
        f"--input={write_lines(tmp_path / 'in.jsonl', [record] * 2)}",
        f"--output={tmp_path / 'page.html'}",
        "--limit=1",
    )
    page = (tmp_path / "page.html").read_text()
    assert "<script" not in page
    assert not re.search(r'\b(src=|href=(?!"#card-\d+"))', page)
    assert "The first 1 of 2 questions" in page
    passages = re.findall(r'<p class="passage">(.*?)</p>', page, re.DOTALL)
    assert [html.unescape(re.sub("<[^>]*>", "", view)) for view in passages] == [PASSAGE] * views
    assert all("<mark" in view for view in passages)


def test_extracted_attention_is_consistent_with_prediction(choice_reader):
    example = Example(1, PASSAGE, "Where does the otter live?", ("Oslo", "New Delhi", "Lima"))
    question = TokenizedExample.from_example(example)
    outputs = MmnExplainer(choice_reader.ensemble.members[0]).extract_attention(question)
    np.testing.assert_allclose(
        outputs.probabilities[0],
        choice_reader.answer(PASSAGE, example.question, example.options).probabilities,
        atol=1e-5,
    )
    assert list(compute_evidence(outputs, 1, 2)) == list(outputs.module_probabilities) == ["eam1", "eam2", "qpam"]
    for weights in compute_evidence(outputs, 1, 2).values():
        assert (len(weights), weights.sum()) == (len(question.compute_offsets()), pytest.approx(1, abs=1e-5))


@pytest.mark.parametrize("run", [CHOICE_RUN, SPAN_RUN], ids=lambda run: run.name)
def test_page_summarises_agreement_with_the_key_and_lists_disagreements_first(run, mmn, tmp_path):
    keys = {"right": "Lima", "unkeyed": "", "wrong": "Oslo"} | ({} if run == CHOICE_RUN else {"partial": "in Lima"})
    rows = [
        f"{name},The lynx lives in Oslo. The otter lives in Lima.,Where does the otter live?,Oslo,Lima,{key}"
        for name, key in keys.items()
    ]
    (tmp_path / "in.csv").write_text("\n".join(["id,Text,Stem,First,Second,Key", *rows]), "utf-16")
    columns = "passage=Text,question=Stem,answer=Key" + (",options=First+Second" if run == CHOICE_RUN else "")
    arguments = [f"--input={tmp_path / 'in.csv'}", f"--columns={columns}", "--encoding=utf-16"]
    mmn("explain", run, *arguments, f"--output={tmp_path / 'page.html'}")
    summary, *cards = (tmp_path / "page.html").read_text().split("<article")
    assert f"agrees with the key on 1 of {len(keys) - 1} " in summary
    assert [re.search(r"Question (\w+)", card)[1] for card in cards] == [
        name for name in ("wrong", "partial", "right", "unkeyed") if name in keys
    ]
    assert re.search(r'Oslo <span class="tag key">|>Key</span> Oslo', cards[0])
    assert "Key" not in cards[-1]
    assert "is the same file as --input" in mmn("explain", run, *arguments, f"--output={tmp_path / 'in.csv'}", status=2)
