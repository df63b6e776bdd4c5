"""The whole models in plain NumPy, for one question. Texts are lists of indices into `vectors` and `characters`."""

import numpy as np

from tests.reference import equations as eq


def mmn(w, config, **question):
    return [mmn_logits(w, mmn_modules(w, config, **question))]


def mmn_logits(w, matches):
    return np.array([eq.linear(w, "score", eq.relu(eq.linear(w, "hidden", x.ravel())))[0] for x in matches])  # 23-25


def mmn_modules(w, config, vectors, characters, passage, question, options):
    """[options, modules, 2d]"""

    def encode(text, *others):
        rows = []
        for word in text:
            character_embedding = eq.character_cnn(w, "characters_cnn", characters[word]) if config.characters else []
            rows.append(np.hstack([vectors[word], character_embedding, [word in other for other in others]]))
        kernel = np.vstack([w["projection/words/kernel"], w["projection/flag_kernel"]])
        e = eq.relu(np.array(rows) @ kernel + w["projection/words/bias"])  # 1
        return eq.gated_encoder(w, "encoder", e, highway=not config.gate)

    def match_evidence(prefix, evidence, a):
        attended_evidence = eq.soft_sel(w, f"{prefix}_evidence_option", evidence, a)  # 17
        attended_option = eq.soft_sel(w, f"{prefix}_option_evidence", a, evidence)  # 18
        return eq.match(w, prefix, evidence, attended_evidence, a, attended_option)  # 19

    outputs = []
    for option in options:
        option_tokens = option if config.exact_match == "each_option" else np.hstack(options)
        p, q = encode(passage, [], question, option_tokens), encode(question, passage, [], option_tokens)
        a, matches = encode(option, passage, question, []), []
        if config.eam1:
            evidence = eq.soft_sel(w, "eam1_question_passage", q, p)  # 15
            matches.append(match_evidence("eam1", eq.soft_sel(w, "eam1_option_question", a, evidence), a))  # 16
        if config.eam2:
            attended_question = eq.soft_sel(w, "eam2_option_question", a, q)
            matches.append(match_evidence("eam2", eq.soft_sel(w, "eam2_option_passage", attended_question, p), a))
        if config.qpam:
            pq, pa = (
                eq.soft_sel(w, "qpam_passage_question", p, q),
                eq.soft_sel(w, "qpam_passage_option", p, a),
            )  # 20, 21
            matches.append(eq.match(w, "qpam", pq, p, pa, p))  # 22
        outputs.append(matches)
    return np.array(outputs)


def mpcm(w, config, vectors, characters, passage, question):
    def represent(word):
        character_embedding = eq.character_lstm(w, "characters_lstm", characters[word]) if config.characters else []
        return np.hstack([vectors[word], character_embedding])

    def predict(name, h):
        hidden = np.tanh(eq.linear(w, f"{name}_hidden", h)) if config.prediction_units else h
        return eq.linear(w, f"{name}_score", hidden)[:, 0]

    p, q = (np.array([represent(word) for word in text]) for text in (passage, question))
    if config.filter:
        p = eq.relevancy_filter(p, q)
    p, q = (eq.bidirectional(eq.lstm, w, "context", text) for text in (p, q))
    strategies = [name for name in ("full", "max", "mean") if getattr(config, f"{name}_matching")]
    h = eq.perspective_matching(w, "matching", p, q, strategies, config.join_directions)
    if config.aggregation:
        h = eq.bidirectional(eq.lstm, w, "aggregation", h)
    return [predict("start", h), predict("end", h)]


def bilstm(w, config, vectors, characters, passage, question):
    states = [eq.bidirectional(eq.lstm, w, "context", vectors[text]) for text in (passage, question)]
    summary = np.hstack([np.hstack([h[-1, : config.units], h[0, config.units :]]) for h in states])
    return [eq.linear(w, f"{name}_score", summary)[: len(passage)] for name in ("start", "end")]
