"""Compressed updates, against their formulas in NumPy. tests/unit/test_encodings.c has the rest."""

import struct

import numpy as np
import pytest
from clicks import lines_text, make_sessions, write
from federation import assignments, read_metrics
from own_code import external_job, needs_plain_build, start_own, write_script
from rogue import Rogue
from safetensors.numpy import load_file, save_file
from support import run

SIZE, MEANS, ROUNDS, BLOCK = 9000, 50, 4, 4096
SITE = """
    model = load_file("start.safetensors")
    for turn in flurry.rounds(model, samples=10 + 20 * ID):
        for name, change in load_file(f"change{turn.number}-{ID}.safetensors").items():
            model[name] += change
"""


def run_changes(make_job, strategy):
    """Returns the changes by round, trainer and place, and where the model ends. Statistics come last.

    The changes are multiples of 2^-16, so that adding one to the model and taking it off again loses little.
    """
    start = {"w": np.zeros(SIZE, np.float32), "n.running_mean": np.zeros(MEANS, np.float32)}
    job = external_job(make_job, start, {"strategy": strategy, "rounds": ROUNDS, "federation.servers": 2})
    draw = np.random.default_rng(0)
    levels = np.arange(SIZE + MEANS) * 2 + 1
    shuffled = [[draw.permutation(levels) for _ in range(2)] for _ in range(ROUNDS)]
    changes = np.float32(shuffled * draw.choice([-1, 1], np.shape(shuffled)) / 2**16)
    for number, trainer in np.ndindex(ROUNDS, 2):
        parts = dict(zip(start, np.split(changes[number, trainer], [SIZE]), strict=True))
        save_file(parts, job.folder / f"change{number + 1}-{trainer}.safetensors")
    job.start("scheduler", *job.servers)
    weights = start_own(job, write_script(job.folder, SITE)).wait().weights()
    np.testing.assert_allclose(weights["n.running_mean"], total(changes)[SIZE:], 0, 1e-7)
    return changes[..., :SIZE], weights["w"]


def total(changes):
    return np.average(np.float64(changes), 1, [10, 30]).sum(0)


@needs_plain_build
def test_bf16_rounds_to_the_nearest_and_to_even(make_job):
    changes, moved = run_changes(make_job, {"compression": "bf16"})
    fraction, exponent = np.frexp(changes)
    np.testing.assert_allclose(moved, total(np.ldexp(np.rint(fraction * 256) / 256, exponent)), 0, 1e-7)


@needs_plain_build
def test_int8_errs_as_stochastic_rounding_does(make_job):
    changes, moved = run_changes(make_job, {"compression": "int8"})
    blocks = np.split(np.abs(changes), range(BLOCK, SIZE, BLOCK), 2)
    step = np.concatenate([np.broadcast_to(b.max(2, keepdims=True) / 127, b.shape) for b in blocks], 2)
    below = np.floor(changes / step)
    assert (total(below * step) - 1e-6 <= moved).all() and (moved <= total((below + 1) * step) + 1e-6).all()
    chance = changes / step - below
    deviation = np.sqrt((chance * (1 - chance) * (step * [[0.25], [0.75]]) ** 2).sum((0, 1)))
    errors = (moved - total(changes)) / deviation
    assert abs(errors.mean()) < 0.05 and errors.std() == pytest.approx(1, abs=0.05)


@needs_plain_build
def test_topk_sends_the_largest_and_carries_the_rest_forward(make_job):
    changes, moved = run_changes(make_job, {"compression": "topk", "topk_fraction": 0.05})
    sent, residuals = np.zeros_like(changes), np.zeros_like(changes[0])
    for number, trainer in np.ndindex(ROUNDS, 2):
        residuals[trainer] += changes[number, trainer]
        largest = np.argsort(-np.abs(residuals[trainer]), kind="stable")[: SIZE // 20]
        sent[number, trainer, largest], residuals[trainer, largest] = residuals[trainer, largest], 0
    np.testing.assert_allclose(moved, total(sent), 0, 1e-7)


def test_rows_change_no_bit_and_leave_out_the_items_that_a_shop_did_not_touch(tmp_path):
    write(tmp_path / "clicks/log.txt", lines_text(make_sessions(1500, items=4000)))
    settings = {"data.path": "clicks", "data.test": 0.1, "rounds": 2, "local.steps": 2, "local.batch_size": 8}
    settings |= {"model.options.negatives": 16, "federation.servers": 2}
    for name in ("none", "rows"):
        chosen = assignments(settings | {"strategy.compression": name})
        run("fl_sim", "gru4rec", *chosen, "--job-dir", name, cwd=tmp_path)
    whole, rows = ((tmp_path / name / "model.safetensors").read_bytes() for name in ("none", "rows"))
    assert whole == rows
    assert read_metrics(tmp_path / "rows")[1]["bytes_up"] < read_metrics(tmp_path / "none")[1]["bytes_up"] / 2


@pytest.mark.threads
@pytest.mark.parametrize(("encoding", "fewer"), [("bf16", 1.9), ("int8", 3.5), ("topk", 25)])
def test_kill_9_and_three_servers_change_no_bit(make_job, encoding, fewer):
    settings = {"strategy.compression": encoding, "rounds": 30, "local.steps": 2, "federation.servers": 3}
    job = make_job(settings | {"federation.peer_timeout": 8}, recipe="mnist_mlp").start()
    for number, victims in ((2, ["trainer1", "server1"]), (8, job.roles)):
        job.await_round(number)
        job.freeze("scheduler")
        if len(job.metrics()) < 30:
            job.kill(*victims)
            job.start(*victims)
        job.thaw("scheduler")
    job.wait()
    job.settings |= {"federation.servers": 1, "network.servers": None}
    job.assert_undisturbed()
    [plain] = read_metrics(job.simulate("plain", {"strategy.compression": "none", "rounds": 1}))
    assert plain["bytes_up"] > fewer * read_metrics(job.folder / "undisturbed")[-1]["bytes_up"]


def send_frame(make_job, encoding, frame):
    """Trainer 2 sends the bytes as its update, and the others send zeros."""
    job = make_job({"strategy.compression": encoding, "rounds": 1, "local.steps": 0})
    job.start_all_but("trainer2")
    with Rogue(job, 2, samples=320) as rogue:
        rogue.train()
        rogue.await_credit()
        chunk = {"credit": rogue.order.upload_credit, "generation": rogue.order.terms.generation}
        rogue.server.send_multipart([rogue.encode(round=0, push=chunk), frame])
        rogue.leave_at_the_end()
    return job.wait()


def test_a_frame_written_from_the_manual_is_understood(make_job):
    # 4,096 values: 130 zeros, 2 levels and 3,964 zeros. Then a block of zeros.
    frame = struct.pack("<f3B2b2Bf", 0.25, 130, 1, 2, 8, -4, 128 + 3964 % 128, 3964 // 128, 0)
    job = send_frame(make_job, "int8", frame)
    start = job.simulate(settings={"strategy.compression": "none"}) / "model.safetensors"
    moved = (job.weights()["fc1.weight"] - load_file(start)["fc1.weight"]).ravel()
    assert list(np.flatnonzero(moved)) == [130, 131]
    np.testing.assert_allclose(moved[130:132], [1, -0.5], 1e-6)


@pytest.mark.parametrize(
    ("encoding", "frame", "reason"),
    [
        ("int8", struct.pack("<f", -1), "not valid int8 at fc1.weight: a scale is negative"),
        ("bf16", bytes([0, 5, 1]), "not valid bf16 at fc1.weight: it ends too soon"),
        ("topk", struct.pack("<Bf4B", 0, np.nan, 255, 31, 170, 29), "update holds NaN in fc1.weight"),
    ],
)
def test_a_bad_frame_is_refused_by_name(make_job, encoding, frame, reason):
    [line] = send_frame(make_job, encoding, frame).metrics()
    assert line["trainers"] == [0, 1] and reason in line["dropped"][0]["reason"]
