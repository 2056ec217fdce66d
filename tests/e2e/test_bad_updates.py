"""Whatever one trainer sends, the model is what the others made."""

import numpy as np
import pytest
from federation import assignments, read_metrics
from rogue import CHUNK, Rogue
from safetensors import safe_open
from safetensors.numpy import load_file
from support import run

# Two chunks. The second holds the end of fc1.weight and all the other tensors.
SETTINGS = {"rounds": 1, "model.options.hidden": 350, "local.steps": 1, "federation.max_update_norm": 50}
FC2_WEIGHT = 784 * 350 + 350


@pytest.fixture
def job(make_job):
    return make_job(SETTINGS, recipe="mnist_mlp").start_all_but("trainer1")


def assert_refused(job, *words):
    [line] = job.wait().metrics()
    [dropped] = line["dropped"]
    assert (line["trainers"], dropped["id"]) == ([0, 2], 1)
    assert all(word in dropped["reason"] for word in words), dropped
    assert f"refused trainer 1: {dropped['reason']}" in job.log("scheduler")
    without = load_file(job.simulate(settings={"federation.revoked": [1]}) / "model.safetensors")
    for name, values in job.weights().items():
        np.testing.assert_allclose(values, without[name], rtol=2e-7, atol=1e-11)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (np.nan, ["NaN in fc2.weight"]),
        (-np.inf, ["infinity in fc2.weight"]),
        (2.0**22, ["huge value", "fc2.weight"]),
        (60, ["norm 60.0", "max_update_norm"]),
    ],
)
@pytest.mark.threads
def test_a_bad_value(job, value, words):
    with Rogue(job, 1) as rogue:
        delta = np.full(rogue.size, 0.003)
        delta[FC2_WEIGHT] = value
        rogue.upload(delta)
        rogue.leave_at_the_end()
    assert_refused(job, *words)


@pytest.mark.parametrize(
    ("missing", "place", "words"),
    [
        (10, {"index": 1}, ["wrong shape", "fc3.bias"]),
        (-1, {"index": 1}, ["wrong shape", "fc3.bias"]),
        (0, {"index": 2}, ["wrong shape"]),
        (0, {"index": 1, "model_round": 7}, ["stale", "fc1.weight"]),
    ],
)
def test_a_wrong_shape_or_a_stale_model(job, missing, place, words):
    with Rogue(job, 1) as rogue:
        rogue.upload(np.full(CHUNK, 0.01))
        rogue.push(np.zeros(rogue.size - CHUNK - missing), **place)
        rogue.leave_at_the_end()
    assert_refused(job, *words)


def test_a_sample_count_that_grows_after_joining(job):
    with Rogue(job, 1, samples=100) as rogue:
        rogue.train(samples=10**9)
        rogue.leave_at_the_end()
    assert_refused(job, "1000000000 samples", "joined with 100")


@pytest.mark.parametrize(("limit", "claim"), [(1000, 1001), (None, 2**63)])
def test_a_sample_count_past_the_limit(make_job, limit, claim):
    job = make_job({"federation.max_samples": limit}).start_all_but("trainer1")
    with Rogue(job, 1, samples=claim) as rogue:
        assert f"claims {claim} samples" in rogue.refusal()
    assert [line["trainers"] for line in job.wait().metrics()] == [[0, 2]] * 3


def test_repeated_and_unrequested_updates_and_nonsense_count_for_nothing(make_job):
    job = make_job({"rounds": 1, "model.options.hidden": 350, "local.steps": 0}, recipe="mnist_mlp")
    start = load_file(job.config / "server0/weights.safetensors")["values_from_0"]
    job.start_all_but("trainer1")
    with Rogue(job, 1, samples=200) as rogue:
        noise = np.random.default_rng(1)
        for link in (rogue.scheduler, rogue.server):
            link.send_multipart([b""] * 20)
            for size in (0, 7, 120_000):
                link.send(noise.bytes(size))
        rogue.upload(np.full(CHUNK, 0.5))
        rogue.push(np.full(CHUNK, 9.0))
        for other in range(1, 4):  # the credits beside its own belong to others, or to nobody
            rogue.push(np.full(CHUNK, 9.0), credit=rogue.order.upload_credit ^ other)
        rogue.push(np.full(rogue.size - CHUNK, 0.5), index=1)
        rogue.leave_at_the_end()
    weights = job.wait().weights()
    flat = np.concatenate([weights[tensor["name"]].ravel() for tensor in rogue.role["tensors"]])
    np.testing.assert_array_equal(
        flat, start + np.float32(0.25)
    )  # it has half the samples; the others sent zeros
    for words in (
        "trainer 1: update to fc1.weight is repeated",
        "unrequested",
        "malformed",
        "larger than the limit",
    ):
        assert words in job.log("server0")


def test_a_bad_trainer_that_is_a_whole_cohort_does_not_stop_the_job(make_job):
    job = make_job({"rounds": 1, "federation.per_round": 1})
    [drawn] = read_metrics(job.simulate())[0]["trainers"]
    job.start_all_but(f"trainer{drawn}")
    with Rogue(job, drawn) as rogue:
        rogue.upload(np.full(rogue.size, np.nan))
        rogue.leave_at_the_end()
    [stand_in] = job.wait().metrics()[0]["trainers"]
    assert stand_in != drawn and f"refused trainer {drawn}: update holds NaN" in job.log("scheduler")


def test_a_trainers_text_stays_text(make_job):
    job = make_job({"rounds": 1, "federation.peer_timeout": 5}).start_all_but("trainer1")
    with Rogue(job, 1) as rogue:
        rogue.train()
        rogue.report(leaving=True, failure='"}\n12:00:00 scheduler: forged \x1b[2J' + "é" * 500)
    [line] = job.wait().metrics()
    assert line["dropped"][0]["reason"].startswith('it failed: "}?12:00:00')
    assert "\x1b" not in job.log("scheduler") and "\n12:00:00 scheduler: forged" not in job.log("scheduler")


@pytest.mark.parametrize("per_round", [1, 3])
@pytest.mark.parametrize("mode", [[], ["--processes"]])
def test_training_that_diverges_says_so_and_keeps_the_last_good_model(make_job, mode, per_round):
    # Weight decay times the rate is far above 2, so the weights grow by the same large factor in every round.
    job = make_job(
        {
            "rounds": 20,
            "local.steps": 1,
            "local.lr": 1,
            "local.weight_decay": 100,
            "federation.per_round": per_round,
        }
    )
    said = run("fl_sim", job.recipe, *assignments(job.settings), *mode, status=1, cwd=job.folder).stderr
    good = len(job.metrics())
    assert good > 1 and f"training diverged in round {good + 1}" in said and "fc1.weight" in said
    assert "diverged" in job.summary()["message"]
    assert job.model() == (job.simulate(settings={"rounds": good}) / "model.safetensors").read_bytes()


def test_a_model_that_scores_nowhere_finitely_is_not_kept(make_job):
    job = make_job({"federation.peer_timeout": 5}, shards=(50,)).start_all_but("trainer0")
    with Rogue(job, 0) as rogue:
        rogue.state["test_samples"] = 10
        rogue.upload(np.ones(rogue.size))
        order = rogue.listen(lambda message: message.trainer_order.task == 2).trainer_order
        rogue.report(
            held_round=1, done=order.assignment, metrics=[{"name": "loss", "sum": np.nan, "count": 10}]
        )
        rogue.leave_at_the_end()
    job.wait(status=1)
    assert "diverged in round 1" in job.log("scheduler") and read_metrics(job.dir) == []
    with safe_open(job.dir / "model.safetensors", "np") as model:
        assert model.metadata()["flurry.round"] == "0" and abs(model.get_tensor("fc1.weight")).max() < 0.1
