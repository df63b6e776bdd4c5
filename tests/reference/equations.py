"""The papers' layers in plain NumPy: one unpadded sequence at a time, rows are positions, no optimisations.

`w` maps weight names to arrays, and `prefix` is a layer's name in it.
"""

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def relu(x):
    return np.maximum(x, 0)


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def cosine(a, b):
    norms = np.linalg.norm(a) * np.linalg.norm(b)
    return a @ b / norms if norms else 0.0


def linear(w, prefix, x):
    return x @ w[f"{prefix}/kernel"] + w.get(f"{prefix}/bias", 0)


def gru(w, prefix, sequence):
    kernel, recurrent, (bias, recurrent_bias) = (
        w[f"{prefix}/gru_cell/{n}"] for n in ("kernel", "recurrent_kernel", "bias")
    )
    h, states = np.zeros(len(recurrent)), []
    for x in sequence:
        xz, xr, xn = np.split(x @ kernel + bias, 3)
        hz, hr, hn = np.split(h @ recurrent + recurrent_bias, 3)
        z, r = sigmoid(xz + hz), sigmoid(xr + hr)
        h = z * h + (1 - z) * np.tanh(xn + r * hn)
        states.append(h)
    return np.array(states)


def lstm(w, prefix, sequence):
    kernel, recurrent, bias = (w[f"{prefix}/lstm_cell/{n}"] for n in ("kernel", "recurrent_kernel", "bias"))
    h, c, states = np.zeros(len(recurrent)), 0, []
    for x in sequence:
        i, f, g, o = np.split(x @ kernel + h @ recurrent + bias, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        states.append(h)
    return np.array(states)


def bidirectional(cell, w, prefix, sequence):
    return np.hstack([cell(w, f"{prefix}/forward", sequence), cell(w, f"{prefix}/backward", sequence[::-1])[::-1]])


def character_cnn(w, prefix, characters):
    embedded = w[f"{prefix}/table"][characters]
    return np.max([relu(linear(w, prefix, embedded[i : i + 5].ravel())) for i in range(len(characters) - 4)], 0)


def character_lstm(w, prefix, characters):
    return lstm(w, f"{prefix}/lstm/forward", w[f"{prefix}/table"][characters[characters > 0]])[-1]


def gated_encoder(w, prefix, e, highway=False):
    h = bidirectional(gru, w, f"{prefix}/gru", e)  # 2
    if highway:
        t = sigmoid(linear(w, f"{prefix}/gate", h))
        return relu(linear(w, f"{prefix}/transform", h)) * t + h * (1 - t)
    z = sigmoid(linear(w, f"{prefix}/gate", np.hstack([e, h])))  # 3
    return e * z + h * (1 - z)  # 4


def soft_sel(w, prefix, h1, h2):
    return softmax(h1 @ w[f"{prefix}/kernel"] @ h2.T) @ h2  # 5-7


def match(w, prefix, h1, h2, h3, h4):
    m1 = relu(linear(w, prefix, np.hstack([h1 * h2, h1 - h2])))  # 8
    m2 = relu(linear(w, prefix, np.hstack([h3 * h4, h3 - h4])))  # 9
    h = bidirectional(gru, w, f"{prefix}/gru", linear(w, f"{prefix}/project", np.hstack([m1, m2])))  # 10
    alpha = softmax(relu(h @ w[f"{prefix}/pool_kernel"][:, 0] + w[f"{prefix}/pool_bias"]))  # 12
    return np.hstack([h.max(0), alpha @ h])  # 11, 13, 14


def relevancy_filter(passage, question):
    return np.array([p * max(cosine(p, q) for q in question) for p in passage])


def perspective_matching(w, prefix, passage, question, strategies=("full", "max", "mean"), join_directions=False):
    units = passage.shape[1] // 2
    final = np.hstack([question[-1, :units], question[0, units:]])
    parts = [slice(None)] if join_directions else [slice(units), slice(units, None)]
    unit_weights = np.ones((len(parts), len(strategies), 1, 1))
    rows = []
    for p in passage:
        row = []
        for part, matrices in zip(parts, w.get(f"{prefix}/kernel", unit_weights), strict=True):
            for strategy, matrix in zip(strategies, matrices, strict=True):
                others, pool = [final] if strategy == "full" else question, np.mean if strategy == "mean" else np.max
                row += [pool([cosine(k * p[part], k * q[part]) for q in others]) for k in matrix]
        rows.append(row)
    return np.array(rows)
