"""Secure aggregation with real processes that are killed at a chosen step, or given orders to refuse."""

import shutil
from collections import defaultdict

import numpy as np
import pytest
from federation import wait_until
from ledgers import read_ledger
from own_code import external_job, needs_plain_build, start_own, write_script
from relay import DEAL, KEYS, MASK, RELEASE, SIGN, Relay

SETTINGS = {"privacy.secure_aggregation": True, "network.local_sockets": False, "rounds": 2}
HASTY = {"federation.peer_timeout": 2}
SHARDS = (120, 200, 80, 50)
UPLOAD = "upload"


def slow(*cases):
    return [pytest.param(case, marks=pytest.mark.slow) for case in cases]


def is_at(message, step):
    """Whether the message asks for that step; or for UPLOAD, whether it is a later piece of an update."""
    if step == UPLOAD:
        return message.HasField("push") and message.push.index > 0
    return message.trainer_order.masking.step == step


class Gate:
    """Cuts some trainers off from one step of a round on, until it is opened. It notes what passes."""

    def __init__(self, trainers, step, round=1):
        self.trainers, self.step, self.round = set(trainers), step, round
        self.held = set()
        self.shares = defaultdict(set)  # by (session, trainer)
        self.updates = defaultdict(set)  # the different chunks, by (round, trainer)
        self.asked = set()

    def __call__(self, trainer, message, frames):
        round = message.round + message.HasField("push")
        if trainer in self.trainers and round == self.round and is_at(message, self.step):
            self.held.add(trainer)
        if trainer in self.held & self.trainers:
            return False
        report = message.trainer_report.masking
        if report.step == RELEASE and report.answer:
            self.shares[report.session, trainer].add(report.answer)
        if message.HasField("push"):
            self.updates[round, trainer].add(frames[0])
        self.asked.add(message.trainer_order.masking.step)
        return True

    def wait(self):
        wait_until(lambda: self.held == self.trainers, f"trainers to reach step {self.step}")

    def open(self):
        self.trainers = set()

    def assert_one_update_a_round(self, job):
        """For a model with one chunk on each server."""
        assert {len(chunks) for chunks in self.updates.values()} == {len(job.servers)}


def unmasked_model(job):
    folder = job.simulate(settings={"privacy.secure_aggregation": False})
    return (folder / "model.safetensors").read_bytes()


def releases(job):
    return sorted(path.relative_to(job.dir / "state") for path in job.dir.glob("state/*/*.released"))


@pytest.fixture(scope="module")
def references():
    return {}


@pytest.mark.parametrize("step", [KEYS, DEAL, MASK, UPLOAD, SIGN, RELEASE])
def test_a_trainer_drops_and_the_model_is_that_of_the_unmasked_survivors(make_job, references, step):
    settings = SETTINGS | HASTY | {"rounds": 1, "federation.servers": 1 + (step == MASK)}
    counted = step in (SIGN, RELEASE)
    job = make_job(settings, shards=SHARDS, recipe="mnist_mlp")
    with Relay(job, gate := Gate([1], step)):
        job.start()
        gate.wait()
        job.kill("trainer1")
        job.wait()
    [line] = job.metrics()
    assert line["trainers"] == ([0, 1, 2, 3] if counted else [0, 2, 3])
    if counted not in references:
        references[counted] = unmasked_model(job) if counted else model_without_trainer_1(make_job, settings)
    assert job.model() == references[counted]


def model_without_trainer_1(make_job, settings):
    """It joins, so that its weight is in the total by which updates are rounded."""
    job = make_job(settings | {"privacy.secure_aggregation": False}, shards=SHARDS, recipe="mnist_mlp")
    with Relay(job, lambda trainer, message, _: trainer != 1 or not message.HasField("pull")):
        job.start()
        wait_until((job.dir / "model.safetensors").exists, "the model")
    assert job.metrics()[0]["trainers"] == [0, 2, 3]
    return job.model()


@pytest.mark.parametrize("step", [*slow(DEAL, MASK), SIGN])
def test_with_only_two_thirds_left_nothing_is_unmasked_until_more_return(make_job, step):
    job = make_job(SETTINGS | HASTY | {"rounds": 1, "federation.min_per_round": 2}, shards=(40,) * 6)
    with Relay(job, gate := Gate([1, 4], step)):
        job.start()
        gate.wait()
        job.kill("trainer1", "trainer4")
        job.await_log("scheduler", "waiting for trainers 1, 4")
        assert RELEASE not in gate.asked and not gate.shares and not releases(job) and not job.metrics()
        gate.open()
        job.start("trainer4").wait()
    assert job.metrics()[0]["trainers"] == [0, 2, 3, 4, 5]


@pytest.mark.parametrize("step", [*slow(MASK, SIGN), RELEASE])
@pytest.mark.parametrize("victim", ["scheduler", "server1", "trainer0", *slow("all")])
def test_a_crash_changes_no_bit_and_opens_no_second_sum(make_job, victim, step):
    job = make_job(SETTINGS | {"rounds": 3, "federation.servers": 2})
    victims = job.roles if victim == "all" else [victim]
    with Relay(job, gate := Gate([2], step, round=2)):
        job.start()
        gate.wait()
        if step == RELEASE:  # the other two have given their shares, and the sum lacks only the third's
            wait_until(lambda: len(gate.shares) == 3 + 2, "shares")
        job.kill(*victims)
        gate.open()
        job.start(*victims).wait()
    assert len(gate.shares) == 3 * 3 and all(len(answers) == 1 for answers in gate.shares.values())
    if step == RELEASE:
        gate.assert_one_update_a_round(job)
        assert ("finished and not run again" in job.log("scheduler")) == (victim != "trainer0")
    assert [line["trainers"] for line in job.metrics()] == [[0, 1, 2]] * 3
    assert job.model() == unmasked_model(job)


def stop_after_two_have_released(job, gate):
    job.start()
    gate.wait()
    wait_until(lambda: len(gate.shares) == 3 + 2, "shares")
    job.kill(*job.roles)
    gate.open()


@pytest.mark.parametrize(
    ("lost", "words"), [("server0", "no masked sum of round 2"), ("trainer2", "still have their shares")]
)
def test_recovery_that_would_need_a_second_sum_stops_until_the_state_is_back(make_job, lost, words):
    job = make_job(SETTINGS)
    with Relay(job, gate := Gate([2], RELEASE, round=2)):
        stop_after_two_have_released(job, gate)
        [record] = (job.dir / "state" / lost).glob("round000002-*.sum" if lost == "server0" else "session")
        content = record.read_bytes()
        record.unlink()
        job.start().wait("scheduler", status=1)
        assert words in job.log("scheduler") and "no round can be run twice" in job.log("scheduler")
        assert len(job.metrics()) == 1
        job.kill(*job.processes)
        record.write_bytes(content)
        job.start().wait()
    gate.assert_one_update_a_round(job)
    assert job.model() == unmasked_model(job)


def test_trainers_send_nothing_to_a_hub_that_replays_a_round(make_job):
    job = make_job(SETTINGS)
    with Relay(job, gate := Gate([], None)):
        job.start().wait()
        before = releases(job)
        for role in ("scheduler", "server0"):
            shutil.rmtree(job.dir / "state" / role)
        for path in filter(lambda path: path.is_file(), list(job.dir.iterdir())):
            path.unlink()
        job.start().wait("scheduler", status=1)
    assert "a second sum of round 1 could reveal an update" in job.log("scheduler")
    gate.assert_one_update_a_round(job)
    assert releases(job) == before


def test_a_trainer_refuses_a_cohort_below_the_minimum_in_its_own_folder(make_job):
    job = make_job(SETTINGS | {"federation.join_timeout": 0}, shards=SHARDS)

    def shrink(_, message, __):
        order = message.trainer_order.masking
        if order.step == DEAL:
            order.data, order.threshold = order.data[: 2 * 168], 2
        assert not message.HasField("push")

    with Relay(job, shrink):
        job.start().wait("scheduler", status=1)
    assert "the cohort has 2 trainers, but the job's minimum is 3" in job.log("scheduler")


def test_trainers_that_are_given_different_terms_unmask_nothing(make_job):
    job = make_job(SETTINGS)

    def lengthen(trainer, message, _):
        if trainer == 0 and message.HasField("trainer_order"):
            message.trainer_order.terms.rounds = 1000

    with Relay(job, lengthen):
        job.start().wait("scheduler", status=1)
    assert "round 1 cannot be unmasked" in job.log("scheduler") and not releases(job)


@pytest.mark.parametrize("level", ["sample", *slow("trainer")])
def test_a_sealed_round_that_is_finished_after_a_crash_is_charged_once(make_job, level):
    job = make_job(SETTINGS | {"privacy.dp": {"level": level, "epsilon": 3}})
    with Relay(job, gate := Gate([2], RELEASE, round=2)):
        stop_after_two_have_released(job, gate)
        job.start().wait()
    gate.assert_one_update_a_round(job)
    first, second = job.metrics()
    assert first["epsilon"] < 2.9 < second["epsilon"] <= 3


COUNTS_ITS_TURNS = """
    model = load_file("start.safetensors")
    for round in flurry.rounds(model, samples=1):
        model["turns"] += 1
        model["w"] += model["turns"] * (ID + 1)
"""


@needs_plain_build
def test_python_trainers_finish_a_sealed_round_with_their_private_tensors(make_job):
    start = {"w": np.zeros(1, np.float32), "turns": np.zeros(1, np.float32)}
    job = external_job(make_job, start, SETTINGS | {"rounds": 3}, trainers=3, private=["turns"])
    script = write_script(job.folder, COUNTS_ITS_TURNS)
    with Relay(job, gate := Gate([2], RELEASE, round=2)):
        start_own(job.start("scheduler", "server0"), script)
        gate.wait()
        wait_until(lambda: len(gate.shares) == 3 + 2, "shares")
        job.kill(*job.roles)
        gate.open()
        start_own(job.start("scheduler", "server0"), script).wait()
    gate.assert_one_update_a_round(job)
    assert job.weights()["w"] == 2 * (1 + 2 + 3)


STEPS_ONCE = """
    model = load_file("start.safetensors")
    for round in flurry.rounds(model, samples=10**ID):
        model["w"][ID] += [0.5, 30, -40, 1][ID]
"""


@needs_plain_build
def test_trainer_level_privacy_clips_under_the_masks_and_never_divides_by_the_survivors(make_job):
    dp = {"privacy.dp": {"level": "trainer", "noise": 1e-6, "clip": 2}, "rounds": 1}
    job = external_job(make_job, {"w": np.zeros(4, np.float32)}, SETTINGS | HASTY | dp, trainers=4)
    with Relay(job, gate := Gate([3], MASK)):
        start_own(job.start("scheduler", "server0"), write_script(job.folder, STEPS_ONCE))
        gate.wait()
        job.kill("trainer3")
        job.wait()
    np.testing.assert_allclose(job.weights()["w"], np.array([0.5, 2, -2, 0]) / 4, atol=1e-4)
    assert read_ledger(job.dir, "scheduler") == [(1, 1e-6, 1)]


CANCELS = """
    model = load_file("start.safetensors")
    for round in flurry.rounds(model, samples=1):
        model["w"] += [1, -1][ID]
"""


@needs_plain_build
def test_no_second_update_leaves_from_the_same_model_in_a_later_round(make_job):
    job = external_job(make_job, {"w": np.zeros(1, np.float32)}, SETTINGS)
    with Relay(job, gate := Gate([], None)):
        start_own(job.start("scheduler", "server0"), write_script(job.folder, CANCELS))
        job.wait("scheduler", status=1)
    assert "round 1 began from the very same model" in job.log("scheduler")
    assert set(gate.updates) == {(1, 0), (1, 1)}
