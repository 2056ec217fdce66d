"""The manual's table of pairings: fl_jobgen refuses each "no" with a reason, and each "yes" trains."""

import pytest
from federation import assignments, read_metrics
from own_code import needs_plain_build, start_own, write_script
from support import ROOT, refused

SETTINGS = {
    "Masking": {"privacy.secure_aggregation": True},
    "Sample DP": {"privacy.dp": {"level": "sample", "epsilon": 8}},
    "Trainer DP": {"privacy.dp": {"level": "trainer", "noise": 0.01, "clip": 1}},
    "Own code": {"model": {"name": "external", "weights": "start.safetensors"}, "data.path": None},
    "over_select": {"federation.per_round": 3, "federation.over_select": 1},
    "balance_work": {"federation.balance_work": True},
    "validation": {"data.validation": 0.2},
} | {name: {"strategy.compression": name} for name in ("bf16", "int8", "topk", "rows")}


def read_table():
    section = (ROOT / "docs/strategies.md").read_text().split("## Pairings")[1].split("\n\n")[1]
    head, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in section.splitlines())
    for row in rows:
        for column, verdict in zip(head[1:], row[1:], strict=True):
            for first in row[0].replace("`", "").split(", ") if verdict else ():
                yield from ((first, second, verdict) for second in column.replace("`", "").split(", "))


TABLE = list(read_table())


@pytest.mark.parametrize("first", dict.fromkeys(first for first, _, _ in TABLE))
def test_the_table_is_true(make_job, first):
    job = make_job({"rounds": 2, "local.steps": 2}, shards=(40,) * 4)
    (job.folder / "start.safetensors").write_bytes((job.simulate() / "model.safetensors").read_bytes())
    base = job.settings
    for second, verdict in ((second, verdict) for row, second, verdict in TABLE if row == first):
        job.settings = base | SETTINGS.get(first, {"strategy.name": first}) | SETTINGS[second]
        assert verdict in ("yes", "no")
        if verdict == "no":
            flags = assignments(job.settings)
            refused("fl_jobgen", job.recipe, *flags, words=["cannot combine with"], cwd=job.folder)
        elif second == "Own code":
            job.generate(None, "--out", "own")
        else:
            assert len(read_metrics(job.simulate(second))) == 2


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (["strategy.mu=0.1"], ["strategy.mu", "fedprox"]),
        (["strategy.name=scaffold", "local.optimizer=adam"], ["SGD's steps"]),
        (["strategy.name=median", "federation.max_weight=5"], ["weighs the same"]),
        (["strategy.name=median", "federation.per_round=2"], ["at least 3"]),
        (["strategy.name=median", "federation.trainers=300"], ["up to 256"]),
        (["strategy={name: krum, byzantine: 2}"], ["needs 7 trainers"]),
        (["strategy={name: trimmed_mean, trim: 0}"], ["strategy.trim"]),
        (["strategy={name: fedbuff, buffer: 5}"], ["only 4"]),
        (["federation.over_select=1"], ["only 4 trainers"]),
    ],
)
def test_a_setting_that_cannot_work_is_refused(tmp_path, settings, words):
    flags = [word for setting in settings for word in ("--set", setting)]
    refused("fl_jobgen", "mnist_softmax", *flags, words=words, cwd=tmp_path)


@needs_plain_build
@pytest.mark.parametrize("name", ["fedprox", "scaffold", "balance_work", "validation"])
def test_a_script_in_a_built_in_models_job_is_refused_likewise(make_job, name):
    job = make_job(SETTINGS.get(name, {"strategy.name": name}))
    body = """
        model = {"fc1.weight": np.zeros((10, 784), np.float32), "fc1.bias": np.zeros(10, np.float32)}
        next(iter(flurry.rounds(model, samples=5)))
    """
    start_own(job, write_script(job.folder, body), 0).wait(status=1)
    assert f"{name}, which only fl_trainer can keep to" in job.log("trainer0")
