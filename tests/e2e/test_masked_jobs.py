"""Secure aggregation: the model that it gives, what servers see, and what it refuses or combines with."""

import json
from collections import defaultdict

import numpy as np
import pytest
from federation import assignments, carries, read_metrics
from ledgers import epsilons, read_ledger, steps_charged
from own_code import external_job, needs_plain_build, start_own, write_script
from relay import Relay
from safetensors.numpy import load_file
from support import refused, run

MASKED = {"privacy.secure_aggregation": True}
PLAIN = {"privacy.secure_aggregation": False}


def simulate(folder, digits, settings, **options):
    settings = {"data.path": str(digits), "job_dir": str(folder), "rounds": 2} | settings
    run("fl_sim", "mnist_softmax", *assignments(settings), **options)
    return (folder / "model.safetensors").read_bytes()


@pytest.mark.parametrize("servers", [1, 3])
def test_real_processes_give_the_bits_of_the_unmasked_run(make_job, servers):
    job = make_job(MASKED | {"federation.servers": servers, "rounds": 2}, recipe="mnist_mlp")
    job.start().wait()
    plain = job.simulate(settings=PLAIN | {"federation.servers": 2, "network.servers": None})
    assert job.model() == (plain / "model.safetensors").read_bytes()
    for masked, unmasked in zip(job.metrics(), read_metrics(plain), strict=True):
        assert all(masked[key] == unmasked[key] for key in ("trainers", "samples", "train", "test"))
        assert carries(unmasked["bytes_up"], 3 * 4 * 199210, 3 * 2)
        assert carries(masked["bytes_up"], 3 * 8 * 199210, 3 * max(servers, 2))


@pytest.mark.parametrize(
    ("trainers", "cohort"), [(2, 2), (30, 7), pytest.param(300, 256, marks=pytest.mark.slow)]
)
def test_virtual_trainers_give_the_bits_of_the_unmasked_run(tmp_path, digits, trainers, cohort):
    settings = {"federation.trainers": trainers, "federation.per_round": cohort}
    masked = simulate(tmp_path / "masked", digits, settings | MASKED, timeout=600)
    assert masked == simulate(tmp_path / "plain", digits, settings)


def capture(job):
    """Runs the job, and returns the bytes that each trainer pushed, by (round, trainer)."""
    chunks = defaultdict(dict)

    def hear(trainer, message, frames):
        if message.HasField("push"):
            chunks[message.round + 1, trainer][message.push.index] = frames[0]

    with Relay(job, hear):
        job.start().wait()
    return {key: b"".join(pieces[index] for index in sorted(pieces)) for key, pieces in chunks.items()}


def assert_uniform(words):
    """Masks cannot be seeded, so every bound is seven deviations wide or more."""
    octets = words.view(np.uint8).reshape(-1, 8)
    assert np.abs(np.unpackbits(octets, axis=1).mean(0) - 0.5).max() < 3.5 / np.sqrt(len(words))
    for column in octets.T:
        expected = len(words) / 256
        assert np.sum((np.bincount(column, minlength=256) - expected) ** 2 / expected) < 255 + 9 * np.sqrt(
            510
        )
    assert len(np.unique(words)) == len(words)


def test_a_server_receives_words_that_are_uniform_and_unrelated_to_the_update(make_job):
    settings = {"rounds": 2, "network.local_sockets": False}
    plain, masked = (capture(make_job(settings | choice, recipe="mnist_mlp")) for choice in (PLAIN, MASKED))
    assert masked.keys() == plain.keys() == {(round, trainer) for round in (1, 2) for trainer in range(3)}
    words = {key: np.frombuffer(sent, np.uint64) for key, sent in masked.items()}
    for (round, trainer), sent in words.items():
        update = np.frombuffer(plain[round, trainer], np.float32)
        encoded = np.rint(update * ((120, 200, 80)[trainer] / 400 * 2.0**40)).astype(np.int64)
        assert len(sent) == len(update) > 100_000
        assert_uniform(sent)
        for bits in (0, 24, 32, 56):  # an update fills only the low bits, which a weak mask could leave
            seen, truth = (values.view(np.int64) << bits for values in (sent, encoded))
            assert abs(np.corrcoef(seen, truth)[0, 1]) < 7 / np.sqrt(len(sent))
    with pytest.raises(AssertionError):
        assert_uniform(encoded.view(np.uint64))
    assert_uniform(words[2, 0] - words[1, 0])  # no mask is used twice
    assert_uniform(words[1, 0] + words[1, 1] + words[1, 2])  # the trainers' own masks remain in the sum


SHIFTS = """
    model = load_file("start.safetensors")
    for round in flurry.rounds(model, samples=[10, 30, 40, 20][ID]):
        model["w"] += np.float32([1, -2, 0.1]) * (ID + 1)
        model["steps"] += 5
        if ID == 3:
            model["w"][1] += [0, np.nan, 2.0**23, 50][round.number - 1]
"""


@needs_plain_build
def test_python_trainers_mask_their_updates_and_each_checks_its_own(make_job):
    start = {"w": np.zeros(3, np.float32), "steps": np.array(2**53 + 1)}
    jobs = []
    for choice in (MASKED, PLAIN):
        job = external_job(
            make_job, start, choice | {"rounds": 4, "federation.max_update_norm": 20}, trainers=4
        )
        jobs.append(start_own(job.start("scheduler", "server0"), write_script(job.folder, SHIFTS)).wait())
    masked, plain = jobs
    assert masked.model() == plain.model() and masked.weights()["steps"] == 2**53 + 21
    np.testing.assert_allclose(masked.weights()["w"], np.array([1, -2, 0.1]) * (2.7 + 3 * 19 / 8), 1e-6)
    assert [[drop["reason"] for drop in line["dropped"]] for line in masked.metrics()] == [
        [],
        ["update holds NaN in w"],
        ["update holds a huge value (2^22 or more) in w"],
        ["update has a norm over federation.max_update_norm (20)"],
    ]
    assert len(list((masked.dir / "state/trainer0").glob("*.released"))) == 4


HEAVY = """
    import multiprocessing

    def train(trainer):
        model = load_file("start.safetensors")
        for round in flurry.rounds(model, trainer, samples=2**32 - 1 - 1000 * trainer):
            model["w"] += np.load("deltas.npy", mmap_mode="r")[trainer]

    children = [multiprocessing.get_context("fork").Process(target=train, args=[i]) for i in range(100)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    sys.exit(any(child.exitcode for child in children))
"""


@needs_plain_build
@pytest.mark.parametrize("servers", [pytest.param(1, marks=pytest.mark.slow), 3])
def test_a_hundred_trainers_of_the_greatest_weight_and_values_give_the_unmasked_bits(make_job, servers):
    random = np.random.default_rng(0)
    deltas = (random.uniform(-1, 1, (100, 9000)) * 2.0 ** random.integers(-30, 22, 9000)).astype(np.float32)
    deltas[:, :2] = 2**22 - 0.25, 0.25 - 2**22
    models = []
    for choice in (MASKED | {"federation.servers": servers}, PLAIN):
        job = external_job(make_job, {"w": np.zeros(9000, np.float32)}, {"rounds": 1})
        job.generate(choice | {"federation.trainers": 100, "federation.peer_timeout": 120})
        np.save(job.folder / "deltas.npy", deltas)
        script = write_script(job.folder, HEAVY)
        start_own(job.start("scheduler", *job.servers), script, 0).wait(patience=300)
        assert job.metrics()[0]["trainers"] == list(range(100))
        models.append(job.weights()["w"])
    assert models[0].tobytes() == models[1].tobytes()
    mean = np.average(deltas.astype(np.float64), 0, 2**32 - 1 - 1000.0 * np.arange(100))
    np.testing.assert_allclose(models[0], mean, rtol=1e-7, atol=100 * 2.0**-41)


def test_trainer_level_privacy_adds_its_noise_to_the_unmasked_sum(tmp_path, digits):
    settings = {"rounds": 1, "federation.trainers": 4, "federation.servers": 2}
    models = {}
    for name, noise, choice in (("plain", 1e-9, PLAIN), ("quiet", 1e-9, MASKED), ("noisy", 2, MASKED)):
        dp = {"privacy.dp": {"level": "trainer", "noise": noise, "clip": 0.2}}
        simulate(tmp_path / name, digits, settings | choice | dp)
        weights = load_file(tmp_path / name / "model.safetensors")
        models[name] = np.concatenate([weights[key].ravel() for key in sorted(weights)])
    np.testing.assert_allclose(models["quiet"], models["plain"], atol=1e-7)
    assert np.std(models["noisy"] - models["plain"]) == pytest.approx(2 * 0.2 / 4, rel=0.064)


def test_a_masked_cohort_earns_no_credit_for_sampling(make_job):
    dp = {"privacy.dp": {"level": "trainer", "noise": 2}}
    job = make_job(MASKED | dp | {"federation.per_round": 2}).start().wait()
    assert read_ledger(job.dir, "scheduler") == [(1, 2, 3)]
    assert all("trainers" not in line for line in job.metrics())


def test_sample_level_privacy_is_charged_as_without_masks(make_job):
    job = make_job(MASKED | {"privacy.dp": {"level": "sample", "epsilon": 3}}).start().wait()
    plain = job.simulate(settings=PLAIN)
    assert (
        epsilons(job.metrics()) == epsilons(read_metrics(plain)) and 2.9 < job.metrics()[-1]["epsilon"] <= 3
    )
    assert all(steps_charged(job.dir, role) > 0 for role in job.trainers)
    assert len(list((job.dir / "state/trainer0").glob("*.released"))) == 3


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"strategy.name": "median"}, ["median cannot combine", "compares the updates"]),
        ({"strategy.name": "trimmed_mean"}, ["trimmed_mean cannot combine", "only their sum"]),
        ({"strategy.name": "krum"}, ["krum cannot combine", "robust"]),
        ({"strategy.compression": "topk"}, ["topk cannot combine", "sparse"]),
        ({"local.schedule": {"name": "cosine", "unit": "step"}}, ["unit step cannot", "count by round"]),
        ({"federation.trainers": 257}, ["up to 256", "federation.per_round"]),
        ({"federation.trainers": 1}, ["at least 2", "sum of one update"]),
        ({"federation.min_per_round": 1}, ["federation.min_per_round must be at least 2"]),
        ({"federation.trainers": 2001, "federation.per_round": 9}, ["limit of 2000"]),
    ],
)
def test_what_cannot_be_masked_is_refused_with_the_reason(tmp_path, settings, words):
    refused("fl_jobgen", "mnist_softmax", *assignments(MASKED | settings), words=words, cwd=tmp_path)
    assert not list(tmp_path.glob("fl_job_config/*"))


def test_fl_jobgen_says_that_whoever_made_the_keys_is_trusted(make_job):
    job = make_job()
    words = "secure aggregation protects nobody from whoever made the sites' keys"
    assert words not in job.generate().stderr
    assert f"warning: {words}, and 3 of the 3 were made here" in job.generate(MASKED).stderr
    for site in range(3):
        run("fl_jobgen", "keygen", "--out", job.folder / f"site{site}")
    keys = {site: f"site{site}/site.pub" for site in range(3)}
    assert f"note: {words}" in job.generate({"federation.keys": keys}).stderr
    roster = json.loads((job.config / "trainer0/role.json").read_text())["roster"]
    assert roster["trainer2"]["signing"] in (job.folder / "site2/site.pub").read_text()


def test_a_site_that_masks_does_not_join_a_hub_that_does_not(make_job):
    job = make_job(MASKED)
    (job.config / "trainer0").rename(job.folder / "kept")
    job.generate(PLAIN)
    job.start("scheduler").start("trainer0", flags=["--config", job.folder / "kept"])
    job.wait("trainer0", status=2)
    assert "for different jobs" in job.log("trainer0")
