"""Jobs on tables beside scikit-learn and PyTorch."""

import csv
import os
from pathlib import Path

import numpy as np
import pytest
import tables as bench
import torch
from federation import assignments
from safetensors.torch import load_file
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_absolute_error, roc_auc_score, root_mean_squared_error
from support import run_json
from table_encoding import encode

torch.set_num_threads(1)


@pytest.fixture(scope="module")
def tabular():
    folder = Path(os.environ.get("FL_TEST_DATA", "absent")) / "tabular"
    if not folder.is_dir():
        pytest.skip("needs the heart and Criteo tables: set FL_TEST_DATA to a folder that holds tabular/")
    return folder.resolve()


@pytest.mark.parametrize("seed", range(1, 4))
def test_heart_is_within_two_hundredths_of_logistic_regression_on_the_pooled_rows(tabular, tmp_path, seed):
    run = bench.run_flurry("heart", tabular / "heart", seed, tmp_path)
    assert len(run.train) == 690 and len(run.test) == 230
    assert abs(run.figures["auc"] - bench.score_logistic(run)) < 0.02
    assert run.figures["auc"] > bench.score_plain_logistic(run) - 0.02


def test_ctr_learns_and_its_saved_model_is_pytorchs(tabular, tmp_path):
    run = bench.run_flurry("ctr", tabular / "criteo", 1, tmp_path)
    test = encode(run.description, run.test)
    network = bench.ClickNetwork(run.description, test)
    network.load_state_dict(load_file(run.model))
    logits = network(test, slice(None)).detach().numpy()
    assert run.figures["auc"] == pytest.approx(roc_auc_score(test.labels, logits), abs=1e-3)
    assert run.figures["auc"] > 0.65
    assert abs(run.figures["auc"] - bench.score_pytorch(run, 1, sparse=True)["auc"]) < 0.03


def test_from_one_start_and_in_whole_batches_ctr_takes_pytorchs_steps(tabular, tmp_path):
    first = bench.run_flurry("ctr", tabular / "criteo", 1, tmp_path / "first", "--set", "rounds=1")
    settings = {"model.weights": str(first.model), "rounds": 2, "local.epochs": 3, "local.batch_size": 400}
    run = bench.run_flurry("ctr", tabular / "criteo", 1, tmp_path / "more", *assignments(settings))
    network = bench.ClickNetwork(run.description, encode(run.description, run.test))
    start, end = load_file(first.model), load_file(run.model)
    network.load_state_dict(start)
    bench.federate(network, run)
    for name, expected in network.state_dict().items():
        assert (end[name] - expected).norm() < 0.001 * (expected - start[name]).norm(), name


def test_a_regression_reaches_least_squares_in_the_labels_own_units(tmp_path):
    data = load_diabetes(scaled=False)
    rows = np.column_stack([data.data, data.target])
    train, test = rows[:340], rows[340:]
    by_age = train[np.argsort(train[:, 0])]  # so that no site's own scaling would do
    for name, part in {"young": by_age[:100], "old": by_age[100:], "test": test}.items():
        with open(tmp_path / f"{name}.csv", "w") as file:
            csv.writer(file).writerows([[*data.feature_names, "progress"], *part])
    (tmp_path / "job.yaml").write_text(
        "{model: linear, rounds: 150, federation: {trainers: 2}, evaluate: {every: 150},"
        " data: {path: ., label: progress, partition: natural}, local: {steps: 1, batch_size: 340, lr: 0.2}}"
    )
    figures = run_json("fl_sim", "job.yaml", cwd=tmp_path)["last"]["test"]
    predicted = LinearRegression().fit(train[:, :-1], train[:, -1]).predict(test[:, :-1])
    assert figures["rmse"] == pytest.approx(root_mean_squared_error(test[:, -1], predicted), rel=0.01)
    assert figures["mae"] == pytest.approx(mean_absolute_error(test[:, -1], predicted), rel=0.01)
