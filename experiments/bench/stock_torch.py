"""Both models from stock PyTorch modules.

As a worker: python -m experiments.bench.stock_torch mmn|mpcm float32|bfloat16 train|predict
"""

import sys
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from experiments.bench.baseline import BATCH, CHARACTER_COUNT, DROPOUT, OPTIONS, SHAPES, VOCABULARY, WORD_LENGTH
from experiments.bench.progress import repeat_workload


class Network(nn.Module):
    """Makes each stock module the first time that its name is used."""

    def get_layer(self, name: str, make: Callable[[], nn.Module]) -> nn.Module:
        if not hasattr(self, f"part_{name}"):
            self.add_module(f"part_{name}", make())
        return getattr(self, f"part_{name}")

    def dense(self, name: str, x: Tensor, units: int = 200) -> Tensor:
        return self.get_layer(name, lambda: nn.Linear(x.shape[-1], units))(
            functional.dropout(x, DROPOUT, self.training)
        )

    def birnn(self, name: str, cell: type, x: Tensor) -> Tensor:
        rnn = self.get_layer(name, lambda: cell(x.shape[-1], 100, batch_first=True, bidirectional=True))
        return rnn(functional.dropout(x, DROPOUT, self.training))[0]

    def embed(self, ids: Tensor, characters: Tensor, character_dim: int, compose: Callable[[Tensor], Tensor]) -> Tensor:
        vectors = self.get_layer("vectors", lambda: nn.Embedding(VOCABULARY, 300, _freeze=True))(ids)
        character_embeddings = compose(
            self.get_layer("characters", lambda: nn.Embedding(CHARACTER_COUNT, character_dim))(characters)
        )
        return torch.cat([vectors, character_embeddings.reshape(*ids.shape, 100)], -1)


class Mmn(Network):
    def encode(self, ids: Tensor, characters: Tensor) -> Tensor:
        convolve = self.get_layer("cnn", lambda: nn.Conv1d(8, 100, 5))
        words = self.embed(ids, characters, 8, lambda x: convolve(x.mT).amax(-1).relu())
        e = self.dense("input", functional.pad(words, (0, 1))).relu()
        h = self.birnn("context", nn.GRU, e)
        return h + self.dense("gate", torch.cat([e, h], -1)).sigmoid() * (e - h)

    def select(self, name: str, a: Tensor, b: Tensor) -> Tensor:
        return torch.softmax(self.dense(name, a) @ b.mT, -1) @ b

    def match(self, name: str, pairs: list[tuple[Tensor, Tensor]]) -> Tensor:
        compared = [self.dense(f"{name}8", torch.cat([a * b, a - b], -1)).relu() for a, b in pairs]
        h = self.birnn(f"{name}gru", nn.GRU, self.dense(f"{name}10", torch.cat(compared, -1)))
        return torch.cat([h.amax(1), (torch.softmax(self.dense(f"{name}12", h, 1).relu(), 1) * h).sum(1)], -1)

    def forward(self, texts: list[tuple[Tensor, Tensor]]) -> Tensor:
        p, q, a = (self.encode(*text) for text in texts)
        p, q = (shared.repeat_interleave(OPTIONS, 0) for shared in (p, q))
        evidence = {
            "eam1": self.select("16", a, self.select("15", q, p)),
            "eam2": self.select("16b", self.select("15b", a, q), p),
        }
        matches = [
            self.match(name, [(e, self.select(f"{name}17", e, a)), (a, self.select(f"{name}18", a, e))])
            for name, e in evidence.items()
        ]
        matches.append(self.match("qpam", [(self.select("20", p, q), p), (self.select("21", p, a), p)]))
        return self.dense("25", self.dense("24", torch.cat(matches, -1), 400).relu(), 1).reshape(-1, OPTIONS)


def compute_cosines(a: Tensor, b: Tensor) -> Tensor:
    return functional.normalize(a, dim=-1) @ functional.normalize(b, dim=-1).mT


class Mpcm(Network):
    def forward(self, texts: list[tuple[Tensor, Tensor]]) -> Tensor:
        spell = self.get_layer("spelling", lambda: nn.LSTM(20, 100, batch_first=True))
        p, q = (self.embed(ids, characters, 20, lambda x: spell(x)[1][0]) for ids, characters in texts)
        p, q = (self.birnn("context", nn.LSTM, x) for x in (p * compute_cosines(p, q).amax(-1, keepdim=True), q))
        matches = []
        for side, (hp, hq) in enumerate(zip(p.chunk(2, -1), q.chunk(2, -1), strict=True)):
            final = hq[:, :1] if side else hq[:, -1:]
            for kind, (others, pool) in enumerate([(final, torch.mean), (hq, torch.amax), (hq, torch.mean)]):
                w = self.get_layer(f"w{side}{kind}", lambda: nn.Embedding(50, 100)).weight[:, None]
                matches.append(pool(compute_cosines(w * hp[:, None], w * others[:, None]), -1))
        h = self.birnn("aggregation", nn.LSTM, torch.cat(matches, 1).mT)
        return torch.cat(self.dense("scores", self.dense("hidden", h).tanh(), 2).unbind(-1))


def main(name: str, precision: str, workload: str) -> None:
    network = {"mmn": Mmn, "mpcm": Mpcm}[name]()
    texts = [
        (torch.randint(VOCABULARY, (n, length)), torch.randint(CHARACTER_COUNT, (n * length, WORD_LENGTH)))
        for n, length in SHAPES[name]
    ]

    def logits(training: bool) -> Tensor:
        with torch.set_grad_enabled(training), torch.autocast("cpu", enabled=precision == "bfloat16"):
            return network.train(training)(texts).float()

    logits(False)
    optimizer = torch.optim.Adam(network.parameters(), 3e-4)

    def train() -> None:
        optimizer.zero_grad()
        (-logits(True).log_softmax(-1)[:, 0].mean()).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 10)
        optimizer.step()

    repeat_workload(train if workload == "train" else lambda: logits(False), BATCH)


if __name__ == "__main__":
    main(*sys.argv[1:])
