"""Over-selection, FedBuff and balanced work. tests/cluster has their timing, and many more faults."""

import numpy as np
import pytest
from federation import assignments, read_metrics, wait_until
from rogue import Rogue
from safetensors.numpy import load_file, save_file
from support import read_split, run, run_json

LR, MOMENTUM, STEPS = 0.02, 0.5, 2
START = {"fc1.weight": np.zeros((10, 784), np.float32), "fc1.bias": np.zeros(10, np.float32)}
# Each step takes the whole shard. The bias is private, and like the momentum it is kept from turn to turn.
REPLAYABLE = {
    "model.weights": "start.safetensors",
    "model.private": ["fc1.bias"],
    "local.steps": STEPS,
    "local.batch_size": 4096,
    "local.lr": LR,
    "local.momentum": MOMENTUM,
    "local.keep_optimizer": True,
}
FEDBUFF = {"strategy.name": "fedbuff"}
FOUR = (120, 200, 80, 40)


class Site:
    def __init__(self, folder):
        images, labels = read_split(folder, "train")
        self.x, self.y = images.reshape(-1, 784) / 255, np.eye(10)[labels]
        self.bias, self.velocity = np.zeros(10), [0, 0]

    def train(self, start, steps):
        weight = start
        for _ in range(steps):
            odds = np.exp(self.x @ weight.T + self.bias)
            error = (odds / odds.sum(1, keepdims=True) - self.y) / len(self.x)
            gradients = error.T @ self.x, error.sum(0)
            self.velocity = [MOMENTUM * v + g for v, g in zip(self.velocity, gradients, strict=True)]
            weight, self.bias = weight - LR * self.velocity[0], self.bias - LR * self.velocity[1]
        return weight - start


def assert_replays(job, job_dir):
    """FedBuff's x += server_lr / 2 * sum of (1 + staleness)^-power * delta, or else FedAvg's mean."""
    settings = job.settings
    sites = [Site(job.folder / f"data/{trainer}") for trainer in range(len(job.trainers))]
    models = [np.zeros((10, 784))]
    for line in read_metrics(job_dir):
        ids = line["trainers"]
        staleness, work = line.get("staleness", [0] * len(ids)), line.get("work", [1] * len(ids))
        if "strategy.name" in settings:
            scales = (1.0 + np.array(staleness)) ** -settings.get("strategy.staleness_power", 0.5)
            scales *= settings.get("strategy.server_lr", 1) / 2
        else:
            scales = np.array([len(sites[trainer].x) for trainer in ids]) / line["samples"]
        deltas = [
            sites[trainer].train(models[-1 - stale], max(1, int(part * settings["local.steps"] + 0.5)))
            for trainer, stale, part in zip(ids, staleness, work, strict=True)
        ]
        models.append(models[-1] + np.tensordot(scales, deltas, 1))
    assert len(models) == settings["rounds"] + 1
    np.testing.assert_allclose(load_file(job_dir / "model.safetensors")["fc1.weight"], models[-1], atol=1e-5)
    return sites


@pytest.fixture
def replayable(make_job):
    def make(settings, shards=FOUR):
        job = make_job(shards=shards)
        save_file(START, job.folder / "start.safetensors")
        job.generate(REPLAYABLE | settings)
        return job

    return make


def ids_in(line, key):
    return [entry["id"] for entry in line.get(key, [])]


@pytest.mark.threads
def test_fedbuff_follows_its_formula_on_two_servers_and_through_kill_9(replayable):
    settings = {
        "rounds": 10**6,
        "federation.servers": 2,
        "strategy.server_lr": 0.8,
        "strategy.staleness_power": 0.7,
    }
    job = replayable(FEDBUFF | settings | {"federation.peer_timeout": 8})
    job.start()
    for victim in ("trainer1", "server1", "scheduler"):
        job.await_round(len(job.metrics()) + 5)
        job.kill(victim)
        job.start(victim)
    job.await_round(len(job.metrics()) + 5)
    job.kill(*job.roles)
    job.generate({"rounds": job.log("scheduler").count(" trainers, ") + 5})  # more than have begun
    lines = job.start().wait().metrics()
    assert all(len(line["trainers"]) == 2 for line in lines)
    assert any(max(line["staleness"]) > 0 for line in lines)
    for trainer, site in enumerate(assert_replays(job, job.dir)):
        state = job.dir / f"state/trainer{trainer}"
        np.testing.assert_allclose(load_file(state / "model.safetensors")["fc1.bias"], site.bias, atol=1e-5)
    for line in lines:
        unheard = ids_in(line, "test_passed_over") + ids_in(line, "test_dropped")
        assert line.get("test_samples", 0) == 30 * (4 - len(unheard))
    assert lines[-1]["test_samples"] == 120


@pytest.mark.parametrize("per_round", [3, 8])
def test_fedbuff_follows_its_formula_in_the_simulator(replayable, per_round):
    job = replayable(
        FEDBUFF | {"rounds": 40, "federation.per_round": per_round, "strategy.buffer": 2}, (30,) * 8
    )
    job_dir = job.simulate()
    assert_replays(job, job_dir)
    lines = read_metrics(job_dir)
    assert {trainer for line in lines for trainer in line["trainers"]} == set(range(8))
    assert any(max(line["staleness"]) > 0 for line in lines)


def test_fedbuff_keeps_top_k_residuals_when_the_job_falls_back_a_checkpoint(make_job):
    job = make_job(FEDBUFF | {"rounds": 20, "strategy.compression": "topk"}, shards=FOUR).start().wait()
    max((job.dir / "state/server0").glob("*.checkpoint")).write_bytes(b"")
    job.generate({"rounds": 30})
    job.start().wait()
    assert "falling back" in job.log("scheduler") and "afresh" not in job.log("scheduler")
    assert job.metrics()[-1]["test"]["accuracy"] > 0.8


def test_fedbuff_refuses_a_bad_update_and_goes_on(make_job):
    job = make_job(FEDBUFF | {"rounds": 10**6}, shards=FOUR).start_all_but("trainer3")
    with Rogue(job, 3) as rogue:
        rogue.upload(np.full(rogue.size, np.nan))
        [line] = wait_until(lambda: [line for line in job.metrics() if line["dropped"]], "the refusal")
    assert line["dropped"] == [{"id": 3, "reason": "update holds NaN in fc1.weight"}]
    job.await_round(line["round"] + 2)


@pytest.mark.parametrize("per_round", [3, 20])
def test_fedbuff_stops_when_training_diverges(make_job, per_round):
    job = make_job(FEDBUFF | {"local.lr": 1e12, "federation.per_round": per_round}, shards=(10,) * 20)
    result = run("fl_sim", job.recipe, *assignments(job.settings), cwd=job.folder, status=1)
    assert "training diverged in round 1" in result.stderr


def test_fedbuff_gives_up_with_too_few_trainers_though_they_could_fill_its_buffer(make_job):
    settings = {"rounds": 10**6, "federation.give_up_after": 2, "federation.peer_timeout": 1}
    job = make_job(FEDBUFF | settings, shards=FOUR)
    job.start().await_round(2)
    job.kill("trainer1", "trainer2")
    job.wait("scheduler", status=1)
    assert "gave up after waiting 2 s for trainers 1, 2" in job.log("scheduler")


def test_over_selection_passes_over_a_trainer_that_never_finishes(replayable):
    job = replayable({"federation.per_round": 3, "federation.over_select": 1}).start_all_but("trainer2")
    with Rogue(job, 2) as rogue:
        rogue.leave_at_the_end()
    for line in job.wait().metrics():
        assert (line["trainers"], line["dropped"], ids_in(line, "passed_over")) == ([0, 1, 3], [], [2])
    assert "dropped trainer" not in job.log("scheduler")
    assert_replays(job, job.dir)


def test_over_selection_favours_no_id_in_the_simulator(replayable):
    job = replayable({"rounds": 30, "federation.per_round": 2, "federation.over_select": 6}, (30,) * 8)
    job_dir = job.simulate()
    assert_replays(job, job_dir)
    lines = read_metrics(job_dir)
    assert all(len(line["trainers"]) == 2 and len(line["passed_over"]) == 6 for line in lines)
    assert {trainer for line in lines for trainer in line["trainers"]} == set(range(8))


@pytest.mark.parametrize("simulated", [False, True])
def test_balanced_work_shortens_the_turns_of_a_trainer_with_longer_steps(replayable, simulated):
    job = replayable({"rounds": 4, "federation.balance_work": True, "local.steps": 20}, (10, 10, 2000))
    job_dir = job.simulate() if simulated else job.start().wait().dir
    assert min(line["work"][2] for line in read_metrics(job_dir)) < 0.5
    assert_replays(job, job_dir)


@pytest.mark.parametrize("simulated", [False, True])
@pytest.mark.parametrize("pace", [FEDBUFF, {"federation.per_round": 2, "federation.over_select": 2}])
def test_a_job_stops_only_by_figures_that_everyone_scored(make_job, pace, simulated):
    """Each site has a few of the digits, so those that made a model score it far higher than the rest do."""
    data = {"data.path": "data/0", "data.partition": "dirichlet", "data.alpha": 0.1, "local.lr": 0.02}
    stop = {"rounds": 500, "stop": {"metric": "accuracy", "target": 0.8}}
    job = make_job(pace | data | stop, shards=(800, 0, 0, 0))
    job_dir = job.simulate() if simulated else job.start().wait().dir
    *earlier, last = read_metrics(job_dir)
    whole = run_json("fl_model", "eval", job_dir / "best.safetensors", "--data", job.folder / "data/0")
    assert last["test"]["accuracy"] == pytest.approx(whole["accuracy"]) and whole["accuracy"] >= 0.8
    assert all("test_passed_over" in line or line["test"]["accuracy"] < 0.8 for line in earlier)
