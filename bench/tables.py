"""The heart recipe beside scikit-learn, and the ctr recipe beside the same network in PyTorch.

Each seed holds out other rows. Both sides get the same shards, and are scored once, after the last round.
"""

import argparse
import copy
import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from harness import BUILD
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from table_encoding import Description, Encoded, Row, encode, read_description, read_rows
from torch import nn

TRAINERS = 4


@dataclass(frozen=True)
class Run:
    figures: dict[str, float]
    recipe: dict[str, Any]
    description: Description
    model: Path
    shards: list[list[Row]]
    test: list[Row]

    @property
    def train(self) -> list[Row]:
        return [row for shard in self.shards for row in shard]


def run_flurry(recipe: str, data: Path, seed: int, folder: Path, *flags: str) -> Run:
    dealing = ["--partition", "natural", "--test", "0.25"] if recipe == "heart" else ["--test", "0.2"]
    commands = [
        [
            "fl_data",
            "split",
            str(data),
            "--nodes",
            str(TRAINERS),
            "--seed",
            str(seed),
            "--out",
            "shards",
            *dealing,
        ],
        [
            "fl_sim",
            recipe,
            "--set",
            "data.path=shards/{id}",
            "--set",
            f"seed={seed}",
            "--job-dir",
            "job",
            *flags,
        ],
    ]
    folder.mkdir(parents=True, exist_ok=True)
    for name, *arguments in commands:
        subprocess.run([str(BUILD / "bin" / name), *arguments], cwd=folder, check=True, capture_output=True)
    model = folder / "job/model.safetensors"
    description = read_description(model)
    names = [column["name"] for column in description["columns"]] if recipe == "heart" else None
    return Run(
        json.loads((folder / "job/summary.json").read_text())["last"]["test"],
        yaml.safe_load((folder / "job/recipe.yaml").read_text()),
        description,
        model,
        [read_rows([folder / f"shards/{site}/train.csv"], names) for site in range(TRAINERS)],
        read_rows([folder / f"shards/{site}/test.csv" for site in range(TRAINERS)], names),
    )


def score_logistic(run: Run) -> float:
    """The AUC of scikit-learn's defaults on the pooled rows, encoded as the recipe encodes them."""
    train, test = encode(run.description, run.train), encode(run.description, run.test)
    fitted = LogisticRegression(max_iter=1000).fit(train.features, train.labels)
    return float(roc_auc_score(test.labels, fitted.decision_function(test.features)))


def score_plain_logistic(run: Run) -> float:
    """The same for heart with every column a number, as scikit-learn's own imputer and scaler leave it."""
    train, test = (
        np.array([[np.nan if cell == "?" else float(cell) for cell in row.values()] for row in rows])
        for rows in (run.train, run.test)
    )
    fitted = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression(max_iter=1000))
    fitted.fit(train[:, :-1], train[:, -1] > 0)
    return float(roc_auc_score(test[:, -1] > 0, fitted.decision_function(test[:, :-1])))


class ClickNetwork(nn.Module):
    def __init__(self, description: Description, example: Encoded, sparse: bool = False) -> None:
        super().__init__()
        buckets = sum(column.get("hash", 0) for column in description["columns"])
        self.embedding = nn.Embedding(buckets, 8, sparse=sparse)
        self.fc1 = nn.Linear(example.features.shape[1] + 8 * example.ids.shape[1], 64)
        self.fc2 = nn.Linear(64, 1)
        nn.init.normal_(self.embedding.weight, std=0.01)

    def forward(self, rows: Encoded, chosen: torch.Tensor | slice) -> torch.Tensor:
        ids = torch.from_numpy(rows.ids)[chosen]
        embedded = self.embedding(ids.clamp(min=0)) * (ids >= 0).unsqueeze(2)
        joined = torch.cat([torch.from_numpy(rows.features)[chosen].float(), embedded.flatten(1)], 1)
        logits: torch.Tensor = self.fc2(self.fc1(joined).relu())
        return logits.squeeze(1)


def train_locally(network: ClickNetwork, rows: Encoded, local: dict[str, Any]) -> dict[str, torch.Tensor]:
    for_rows = torch.optim.SparseAdam if network.embedding.sparse else torch.optim.Adam
    optimizers: list[torch.optim.Optimizer] = [
        for_rows(network.embedding.parameters(), local["lr"]),
        torch.optim.Adam([*network.fc1.parameters(), *network.fc2.parameters()], local["lr"]),
    ]
    targets = torch.from_numpy(rows.labels).float()
    for _ in range(local["epochs"]):
        for chosen in torch.split(torch.randperm(len(targets)), local["batch_size"]):
            network.zero_grad()
            loss = nn.functional.binary_cross_entropy_with_logits(network(rows, chosen), targets[chosen])
            torch.autograd.backward(loss)
            for optimizer in optimizers:
                optimizer.step()
    return network.state_dict()


def federate(network: ClickNetwork, run: Run) -> None:
    """Federated averaging, with the recipe's settings."""
    shards = [encode(run.description, shard) for shard in run.shards]
    shares = [len(shard) / len(run.train) for shard in run.shards]
    for _ in range(run.recipe["rounds"]):
        states = [train_locally(copy.deepcopy(network), shard, run.recipe["local"]) for shard in shards]
        network.load_state_dict(
            {
                name: sum(share * state[name] for share, state in zip(shares, states, strict=True))
                for name in states[0]
            }
        )


def score_pytorch(run: Run, seed: int, sparse: bool) -> dict[str, float]:
    """With `sparse`, a step moves only the embedding's rows that its batch uses, as Flurry's does."""
    torch.manual_seed(seed)
    test = encode(run.description, run.test)
    network = ClickNetwork(run.description, test, sparse)
    federate(network, run)
    chances = network(test, slice(None)).sigmoid().detach().double().numpy()
    return {"auc": float(roc_auc_score(test.labels, chances)), "loss": float(log_loss(test.labels, chances))}


def measure(tabular: Path, seed: int, folder: Path) -> dict[str, float]:
    heart = run_flurry("heart", tabular / "heart", seed, folder / "heart")
    ctr = run_flurry("ctr", tabular / "criteo", seed, folder / "ctr")
    twin, dense = score_pytorch(ctr, seed, sparse=True), score_pytorch(ctr, seed, sparse=False)
    rate = encode(ctr.description, ctr.train).labels.mean()
    clicks = encode(ctr.description, ctr.test).labels
    figures = {
        "heart: AUC, Flurry": heart.figures["auc"],
        "heart: AUC, scikit-learn": score_logistic(heart),
        "heart: AUC, scikit-learn on plain numbers": score_plain_logistic(heart),
        "ctr: AUC, Flurry": ctr.figures["auc"],
        "ctr: AUC, PyTorch": twin["auc"],
        "ctr: AUC, PyTorch with dense Adam": dense["auc"],
        "ctr: loss, Flurry": ctr.figures["loss"],
        "ctr: loss, PyTorch": twin["loss"],
        "ctr: loss, PyTorch with dense Adam": dense["loss"],
        "ctr: loss of the click rate alone": float(log_loss(clicks, np.full(len(clicks), rate))),
    }
    for peer in ("scikit-learn", "scikit-learn on plain numbers"):
        figures[f"heart: gap to {peer}"] = heart.figures["auc"] - figures[f"heart: AUC, {peer}"]
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tabular", type=Path, help="a folder that holds heart/ and criteo/")
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        seeds = range(1, arguments.seeds + 1)
        results = [measure(arguments.tabular.resolve(), seed, Path(scratch) / str(seed)) for seed in seeds]
    for name in results[0]:
        values = [result[name] for result in results]
        print(f"{name:46} mean {np.mean(values):7.4f}, from {min(values):7.4f} to {max(values):7.4f}")


if __name__ == "__main__":
    main()
