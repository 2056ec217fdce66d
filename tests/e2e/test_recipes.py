"""fl_jobgen: recipes as people write them, and the folders that it makes."""

import json
import shutil
import stat
import subprocess

import pytest
import yaml
from support import BUILD, ROOT, refused, run, run_json, snapshot

CLEAN = "model:\n  name: lenet\ndata:\n  path: shards/{id}\nlocal:\n  lr: 0.001\n  keep_optimizer: true\n"


def resolve(folder, content, *flags):
    (folder / "job.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return run("fl_jobgen", "job.yaml", "--print", *flags, cwd=folder).stdout


def test_defaults_are_those_of_the_interface(tmp_path):
    recipe = yaml.safe_load(resolve(tmp_path, "model: {name: lenet}\ndata: {path: d}"))
    assert [recipe[key] for key in ("version", "name", "seed", "rounds", "job_dir")] == [
        1,
        "job",
        1,
        10,
        "runs/job",
    ]
    federation = {
        "trainers": 4,
        "per_round": 4,
        "min_per_round": 3,
        "servers": 1,
        "join_timeout": 120,
        "peer_timeout": 30,
    }
    local = {"epochs": 1, "batch_size": 64, "optimizer": "sgd", "lr": 0.05, "threads": 1, "epsilon": 1e-8}
    network = {
        "scheduler": "127.0.0.1:9091",
        "server_port": 8181,
        "trainer_port": 9000,
        "local_sockets": True,
    }
    for section, expected in (("federation", federation), ("local", local), ("network", network)):
        assert recipe[section].items() >= expected.items()
    assert not (tmp_path / "fl_job_config").exists()


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("0.001", "1e-3"),
        CLEAN.replace("0.001", '".001"'),
        CLEAN.replace("true", "Yes"),
        CLEAN.replace("\n  name:", ""),
        f"---\n# a comment\n{CLEAN}federation:\nrounds: 10.0\n...\n",
        json.dumps(yaml.safe_load(CLEAN)),
    ],
)
def test_a_recipe_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    assert resolve(tmp_path, content) == resolve(tmp_path, CLEAN)


@pytest.mark.parametrize("name", ["true", "1e3", "a: b", "#x", "é ü", "it's", "~x", "007"])
def test_a_printed_recipe_reads_back_the_same(tmp_path, name):
    printed = resolve(tmp_path, CLEAN, "--set", f"name={name}", "--set", "local.steps=5")
    assert json.loads(resolve(tmp_path, printed, "--json"))["name"] == name
    assert resolve(tmp_path, printed) == printed


def test_set_beats_the_file_and_job_dir_expands(tmp_path):
    flags = [
        "local.lr=0.1",
        "seed=7",
        "job_dir=runs/lr{local.lr}-s{seed}",
        "local.steps=5",
        "local.optimizer=adam",
    ]
    recipe = yaml.safe_load(
        resolve(tmp_path, CLEAN + "  momentum: 0.9\n  epochs: 2\n", *(f"--set={flag}" for flag in flags))
    )
    assert recipe["job_dir"] == "runs/lr0.1-s7"
    assert [recipe["local"][key] for key in ("epochs", "steps", "momentum")] == [None, 5, 0]


@pytest.mark.parametrize(
    ("addition", "words"),
    [
        ("  batchsize: 3", ["job.yaml:8", "local.batchsize", "did you mean local.batch_size"]),
        ("federaton: {trainers: 3}", ["job.yaml:8", "did you mean federation"]),
        ("trainers: 3", ["did you mean federation.trainers"]),
        ("rounds: many", ["job.yaml:8", "rounds", "whole number", "many"]),
        ("rounds: 2.5", ["whole number"]),
        ("rounds: 0", ["from 1"]),
        ("  momentum: .nan", ["local.momentum"]),
        ("  lr: 0.1", ["job.yaml:8", "twice"]),
        ("  optimizer: lion", ["sgd", "adam", "rmsprop"]),
        ("  beta1: 0.5", ["local.beta1 has no effect"]),
        ("  epochs: 1\n  steps: 1", ["not both"]),
        ("\tthreads: 2", ["job.yaml:8", "tab"]),
        ("rounds:\u00a03\nseed: 1", ["no-break spaces"]),
        ("```", ["job.yaml:8", "Markdown fence"]),
        ("data.x: {test: a/{id}}", ["job.yaml:8", "in quotes"]),
        ("federation: 3", ["mapping"]),
        ("federation: {per_round: 5}", ["only 4 trainers"]),
        ("federation: {revoked: [4]}", ["ids run from 0 to 3"]),
        ("data.partition: iid", ["{id}", "already split"]),
        ("model.options: {widht: 3}", ["widht"]),
        ("network: {scheduler: nowhere}", ["HOST:PORT"]),
        ("network: {server_port: 9091}", ["would share"]),
        ("strategy: {compression: zip}", ["strategy.compression", "one of none"]),
        ("job_dir: runs/{nmae}", ["{nmae}"]),
        ("version: 2", ["version 2", "upgrade"]),
        ("name: caf\udce9", ["job.yaml:8", "UTF-8"]),
    ],
)
def test_a_bad_recipe_gets_one_message_and_changes_nothing(tmp_path, addition, words):
    run("fl_jobgen", "lenet", cwd=tmp_path)
    (tmp_path / "job.yaml").write_bytes(f"{CLEAN}{addition}\n".encode(errors="surrogateescape"))
    before = snapshot(tmp_path)
    for command in ("fl_jobgen", "fl_sim"):
        refused(command, "job.yaml", words=words, cwd=tmp_path)
    assert snapshot(tmp_path) == before


def test_unknown_names_are_refused_with_the_nearest(tmp_path):
    refused("fl_jobgen", "mnist_cn", words=["mnist_cn", "mnist_cnn"], cwd=tmp_path)
    refused("fl_jobgen", "lenet", "--set", "model=lennet", words=["did you mean", "lenet"], cwd=tmp_path)
    refused("fl_jobgen", "lenet", "--sett", "a=b", words=["--set?"], cwd=tmp_path)
    refused("fl_jobgen", "lenet", "--set", "rounds", words=["KEY=VALUE"], cwd=tmp_path)


def test_the_trainer_count_must_be_the_splits(tmp_path, digits):
    run("fl_data", "split", digits, "--nodes", 3, "--out", "mid_data/mnist", cwd=tmp_path)
    refused("fl_jobgen", "lenet", words=["federation.trainers is 4", "split for 3"], cwd=tmp_path)


def test_class_names_come_from_a_file_and_reach_the_sites(tmp_path):
    (tmp_path / "names.txt").write_bytes("\ufeffcat \r\n\r\nsea lion\r\nÉlan".encode())
    run("fl_jobgen", "lenet", "--set", "data.classes=names.txt", cwd=tmp_path)
    role = json.loads((tmp_path / "fl_job_config/trainer0/role.json").read_text())
    assert role["model"]["labels"] == ["cat", "sea lion", "Élan"]
    assert role["tensors"][-1]["shape"] == [3]


def secrets(folder):
    return {path.parent.name: path.read_text() for path in folder.glob("*/secret.key")}


def test_a_folder_holds_its_own_secret_and_no_other(tmp_path):
    folders = run_json("fl_jobgen", "lenet", "--out", tmp_path, umask=0)["folders"]
    assert list(folders) == ["scheduler", "server0", "trainer0", "trainer1", "trainer2", "trainer3"]
    for role, text in secrets(tmp_path).items():
        assert stat.S_IMODE((tmp_path / role / "secret.key").stat().st_mode) == 0o600
        for half in json.loads(text)["secret"].values():
            assert [name for name, content in snapshot(tmp_path).items() if half.encode() in content] == [
                f"{role}/secret.key"
            ]


def test_run_again_it_keeps_the_keys_and_touches_only_what_it_wrote(tmp_path):
    out = tmp_path / "out"
    run("fl_jobgen", "lenet", "--out", out)
    first = secrets(out)
    roster = json.loads((out / "scheduler/role.json").read_text())["roster"]
    (out / "trainer3/notes.txt").write_text("mine")
    shutil.move(out / "trainer1", tmp_path / "site")
    assert "moved away" in run("fl_jobgen", "lenet", "--out", out, "--set", "rounds=20").stdout
    assert "different job" in run("fl_jobgen", "lenet", "--out", out, "--set", "seed=2").stderr
    assert json.loads((out / "scheduler/role.json").read_text())["roster"] == roster
    run("fl_jobgen", "lenet", "--out", out, "--set", "federation.trainers=1")
    assert secrets(out) == {role: first[role] for role in ("scheduler", "server0", "trainer0")}
    assert snapshot(out / "trainer3") == {"notes.txt": b"mine"} and not (out / "trainer2").exists()
    run("fl_jobgen", "lenet", "--out", out, "--new-keys")
    assert not set(secrets(out).values()) & set(first.values())


def test_a_forgotten_flag_neither_restores_a_revoked_key_nor_drops_a_sites_own(tmp_path):
    def keys(*flags):
        run("fl_jobgen", "lenet", *flags, cwd=tmp_path)
        roster = json.loads((tmp_path / "fl_job_config/scheduler/role.json").read_text())["roster"]
        return [roster[f"trainer{trainer}"]["curve"] for trainer in range(3)]

    run("fl_jobgen", "keygen", "--out", tmp_path)
    first = keys("--set", "federation.keys.1=site.pub", "--set", "federation.revoked=[2]")
    assert [old == new for old, new in zip(first, keys(), strict=True)] == [True, True, False]
    keys("--set", "federation.revoked=[1]")
    refused("fl_jobgen", "lenet", words=["trainer1 was revoked"], cwd=tmp_path)


def test_the_reference_page_lists_the_keys_as_the_program_has_them():
    assert run("fl_jobgen", "--keys").stdout in (ROOT / "docs/recipe.md").read_text()


@pytest.mark.parametrize("name", ["fl_jobgen", "fl_scheduler", "fl_server", "fl_trainer", "fl_sim"])
def test_every_command_has_help_with_an_example_and_a_version(name):
    assert f"Example:\n  {name} " in run(name, "--help").stdout
    assert run(name, "--version").stdout.startswith(f"{name} (Flurry) ")


def test_an_installed_copy_works_away_from_the_checkout(tmp_path, digits):
    subprocess.run(
        ["cmake", "--install", BUILD, "--prefix", tmp_path / "prefix"], check=True, capture_output=True
    )
    (tmp_path / "prefix").rename(tmp_path / "moved")
    command = [
        tmp_path / "moved/bin/fl_sim",
        "lenet",
        "--processes",
        "--set",
        f"data.path={digits}",
        "--set",
        "rounds=1",
    ]
    subprocess.run(command, check=True, cwd=tmp_path, timeout=120)
    assert run_json("fl_model", "info", tmp_path / "runs/lenet/model.safetensors")["parameters"] == 33580
