"""Trainers that die, freeze, are cut off, are slow, or never come."""

import select
import socket
import threading
import time
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from federation import assignments, read_metrics, wait_until
from rogue import Rogue
from safetensors.numpy import load_file
from support import run

TIMEOUT = 2
SLACK = 1.5  # for the round's own work, on a busy machine


@pytest.mark.parametrize("how", ["kill", "freeze"])
def test_a_lost_trainer_is_dropped_in_time_and_can_rejoin(make_job, how):
    settings = {"rounds": 10**6, "federation.peer_timeout": TIMEOUT, "evaluate.every": 0}
    job = make_job(settings).start()
    job.await_round(2)
    getattr(job, how)("trainer1")
    wait_until(lambda: job.metrics()[-1]["dropped"], "the drop")
    line = next(line for line in job.metrics() if line["dropped"])
    assert (line["trainers"], line["samples"]) == ([0, 2], 200)
    assert line["dropped"] == [{"id": 1, "reason": "silent for 2 s"}]
    assert line["seconds"] < TIMEOUT + SLACK
    (job.start if how == "kill" else job.thaw)("trainer1")
    wait_until(lambda: job.metrics()[-1]["trainers"] == [0, 1, 2], "the trainer to rejoin")
    assert sum(line["seconds"] > TIMEOUT / 2 for line in job.metrics() if line["dropped"]) == 1


@contextmanager
def failing_link(target, limit):
    """A relay to `target` that falls silent once `limit` bytes have gone up it."""
    cut, done = threading.Event(), threading.Event()
    host, port = target.split(":")

    def relay(listener):
        passed = 0
        with suppress(OSError), listener.accept()[0] as near, socket.create_connection((host, port)) as far:
            while passed < limit and not done.is_set():
                for source in select.select([near, far], [], [], 0.1)[0]:
                    data = source.recv(1 << 16)
                    (far if source is near else near).sendall(data)
                    passed += len(data) * (source is near)
            cut.set()
            done.wait()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, args=[listener], daemon=True).start()
        try:
            yield f"127.0.0.1:{listener.getsockname()[1]}", cut
        finally:
            done.set()


@pytest.mark.parametrize(
    ("how", "reason"), [("kill", "silent"), ("freeze", "silent"), ("cut", "upload made no progress")]
)
def test_no_part_of_an_upload_that_breaks_off_counts(make_job, how, reason):
    settings = {
        "rounds": 1,
        "local.steps": 1,
        "evaluate.every": 0,
        "federation.servers": 2,
        "federation.peer_timeout": TIMEOUT,
    }
    job = make_job(settings, recipe="mnist_cnn").start_all_but("trainer1")
    job.await_log("scheduler", "server 1 joined")
    # Server 0 gets its whole slice of the update, and server 1 only the first of four chunks.
    with failing_link(job.settings["network.servers"][1], 1_500_000) as (address, cut):
        job.edit_recipe("trainer1", "network", "servers", [job.settings["network.servers"][0], address])
        job.start("trainer1")
        assert cut.wait(60)
        if how != "cut":
            getattr(job, how)("trainer1")
        broke = time.monotonic()
        job.await_log("scheduler", "dropped trainer 1")
        assert time.monotonic() - broke < TIMEOUT + SLACK
        job.wait("scheduler")
    [line] = job.metrics()
    assert line["trainers"] == [0, 2] and reason in line["dropped"][0]["reason"]
    without = load_file(job.simulate(settings={"federation.revoked": [1]}) / "model.safetensors")
    for name, values in job.weights().items():
        np.testing.assert_allclose(values, without[name], rtol=2e-7, atol=1e-11)


def test_a_step_of_ten_timeouts_drops_nobody(make_job):
    timeout = 0.8
    job = make_job({"rounds": 1, "federation.peer_timeout": timeout}, shards=(64,), recipe="lenet")
    steps, seconds = 20, 0
    while seconds < 10 * timeout:  # the step is lengthened until it is long enough on this machine
        job.generate({"local.steps": steps, "job_dir": f"job{steps}"})
        job.start().wait()
        [line] = read_metrics(job.folder / f"job{steps}")
        seconds = line["seconds"]
        steps = int(steps * min(13 * timeout / seconds, 50))
    assert line["trainers"] == [0]
    assert "dropped" not in job.log("scheduler") and "lost" not in job.log("scheduler")


def test_round_timeout_closes_a_round_without_a_trainer_that_never_finishes(make_job):
    job = make_job({"rounds": 1, "federation.round_timeout": 1}).start_all_but("trainer1")
    with Rogue(job, 1) as rogue:
        rogue.leave_at_the_end()
    [line] = job.wait().metrics()
    assert line["trainers"] == [0, 2] and "round_timeout" in line["dropped"][0]["reason"]


def test_a_trainer_that_never_comes_delays_the_job_once(make_job):
    job = make_job({"rounds": 5, "federation.join_timeout": 2})
    started = time.monotonic()
    job.start_all_but("trainer2").wait()
    assert time.monotonic() - started >= 2
    assert "waiting for trainer 2" in job.log("scheduler")
    for line in job.metrics():
        assert line["dropped"] == [{"id": 2, "reason": "not connected"}] and line["seconds"] < SLACK


def test_a_cohort_that_is_away_is_drawn_again(make_job):
    job = make_job({"rounds": 8, "federation.per_round": 1, "federation.join_timeout": 0.2})
    job.start_all_but("trainer0", "trainer1").wait()
    assert [line["trainers"] for line in job.metrics()] == [[2]] * 8
    assert "drawn again" in job.log("scheduler")


@pytest.mark.parametrize(
    ("absent", "witness", "awaited"),
    [
        (["trainer0", "trainer2"], "scheduler", "trainers 0, 2"),
        (["server0"], "scheduler", "server 0"),
        (["scheduler"], "trainer1", "the scheduler"),
    ],
)
def test_giving_up_names_who_was_awaited_and_leaves_the_job_resumable(make_job, absent, witness, awaited):
    job = make_job({"federation.give_up_after": 2}).start_all_but(*absent).wait(status=1)
    assert f"waiting for {awaited}" in job.log(witness) and "can be resumed" in job.log(witness)
    job.generate({"federation.give_up_after": 60})
    job.start().wait().assert_undisturbed()


def test_a_round_that_loses_its_quorum_waits_and_then_gives_up(make_job):
    settings = {
        "rounds": 10**6,
        "federation.peer_timeout": 1,
        "federation.give_up_after": 3,
        "evaluate.every": 0,
    }
    job = make_job(settings | {"federation.min_per_round": 3}).start()
    job.await_round(2)
    job.kill("trainer1")
    job.wait(status=1)
    assert "waiting for trainer 1" in job.log("scheduler")
    job.generate(
        {"rounds": len(job.metrics()) + 2, "federation.give_up_after": 60, "federation.peer_timeout": 30}
    )
    job.start().wait().assert_undisturbed()


def test_an_empty_shard_sits_out(make_job):
    job = make_job(shards=(0, 50)).start().wait()
    assert "trainer 0 joined with an empty shard" in job.log("scheduler")
    assert [line["trainers"] for line in job.metrics()] == [[1]] * 3
    job.assert_undisturbed()


@pytest.mark.parametrize("mode", [[], ["--processes"]])
def test_a_chosen_minimum_holds_even_if_it_equals_the_default(make_job, mode):
    job = make_job({"federation.min_per_round": 2}, shards=(0, 0, 50))
    said = run("fl_sim", job.recipe, *assignments(job.settings), *mode, status=2, cwd=job.folder).stderr
    assert "1, where a round needs 2" in said


def test_a_trainer_that_misses_an_evaluation_is_named(make_job):
    job = make_job({"rounds": 1}).start_all_but("trainer1")
    with Rogue(job, 1) as rogue:
        rogue.state["test_samples"] = 30
        rogue.upload(np.zeros(rogue.size))
        rogue.listen(lambda message: message.trainer_order.task == 2)
        rogue.report(leaving=True, failure="no memory")
    [line] = job.wait().metrics()
    assert (line["trainers"], line["test_samples"]) == ([0, 1, 2], 60)
    assert line["test_dropped"] == [{"id": 1, "reason": "it failed: no memory"}]


def test_a_site_that_cannot_reach_a_server_is_told(make_job):
    job = make_job({"rounds": 1, "evaluate.every": 0, "federation.peer_timeout": TIMEOUT})
    closed = job.new_address()
    job.edit_recipe("trainer1", "network", "servers", [closed])
    job.start().wait()
    for words in (f"cannot reach server0 at {closed}", "dropped us: its download made no progress"):
        assert words in job.log("trainer1")


def test_every_shard_empty_is_a_clear_error(make_job):
    job = make_job(shards=(0, 0)).start().wait("scheduler", status=2).wait(status=1)
    assert all("every trainer's shard is empty" in job.log(role) for role in job.roles)
    said = run("fl_sim", job.recipe, *assignments(job.settings), status=2, cwd=job.folder).stderr
    assert "every trainer's shard is empty" in said
