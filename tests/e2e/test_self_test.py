"""fl_trainer --self-test passes a sound device, and finds each kind of fault in a pretended one."""

import json
import os
import subprocess
import sys

import pytest
import yaml
from support import ROOT, refused, run, run_json, sanitized

LARGE = "model/*_fpn"


def findings(prefix, fault, *cases):
    result = prefix.run("fl_trainer", "--self-test", "--json", *cases, status=1, PRETEND_FAULT=fault)
    report = json.loads(result.stdout)
    assert (report["passed"], report["device"], report["compared_with"]) == (False, "cuda:0", "portable")
    return {case["name"]: case for case in report["cases"]}


def test_the_cpu_passes_with_every_model_that_has_a_recipe():
    report = run_json("fl_trainer", "--self-test", *["--skip", LARGE] * sanitized(), timeout=300)
    assert (report["passed"], report["device"], report["compared_with"]) == (True, "cpu", "reference")
    assert all(set(case["modes"]) == {"deterministic", "repeat"} for case in report["cases"])
    recipes = [yaml.safe_load(path.read_text()) for path in (ROOT / "fl_job_config").glob("*.yaml")]
    models = {f"model/{recipe['model']['name']}" for recipe in recipes if "name" in recipe["model"]}
    missing = models - {case["name"] for case in report["cases"]}
    assert all(sanitized() and name.endswith("_fpn") for name in missing)


def test_a_sound_gpu_passes_in_every_mode(prefix):
    result = prefix.run("fl_trainer", "--self-test", "steps", "detector/pyramid", "--skip", "steps/[el]*")
    rows = [line.split() for line in result.stdout.splitlines()[4:]]
    names = ["varying", "many_sizes", "restarted", "transformed", "migrated", "resident", "none"]
    assert [row[0] for row in rows] == [f"steps/{name}" for name in names] + ["detector/pyramid"]
    assert all(row[2] == "same" and "-" not in row and "ok" in row for row in rows)
    for tf32, deterministic in [(0, 1), (0, 0), (1, 0)]:
        assert f"tf32 {tf32}, deterministic {deterministic}" in result.stderr
    assert "bytes kept" in result.stderr


def test_a_step_that_is_one_percent_too_long_is_found_and_named(prefix):
    cases = findings(prefix, "gradient", "linear", "convolution/3x3", "pool", "gru", "detector/pyramid")
    assert len(cases) > 20
    assert not any(case["modes"]["deterministic"]["passed"] for case in cases.values())
    found = cases["linear/odd"]["modes"]["deterministic"]
    assert found["difference"] == pytest.approx(0.01, rel=0.5)
    assert found["draws"] == 1
    assert cases["pool/2x2"]["modes"]["deterministic"]["draws"] == 4
    table = prefix.run("fl_trainer", "--self-test", "linear/odd", status=1, PRETEND_FAULT="gradient")
    assert "FAILED\n    deterministic: the change in layer" in table.stdout
    assert "1 of 1 cases failed on cuda:0" in table.stderr


def test_nan_never_passes(prefix):
    modes = findings(prefix, "nan", "relu")["relu"]["modes"]
    assert len(modes) == 4
    for found in modes.values():
        assert (found["passed"], found["difference"], found["draws"]) == (False, None, 1)
        assert found["worst"] == "the change in layer1.weight"


def test_one_bit_that_does_not_repeat_is_found(prefix):
    modes = findings(prefix, "unrepeatable", "relu")["relu"]["modes"]
    assert [name for name, found in modes.items() if not found["passed"]] == ["repeat"]


@pytest.mark.parametrize(("fault", "words"), [("error", "a pretended error"), ("crash", "signal 9")])
def test_a_case_that_cannot_run_does_not_stop_the_others(prefix, fault, words):
    cases = findings(prefix, fault, "relu", "gru/ragged", "gru/long", "detector/one_level", "model/gru4rec")
    assert [case["passed"] for case in cases.values()] == [True, False, False, True, False]
    assert all(words in case["error"] for case in cases.values() if not case["passed"])


def test_bad_usage_is_refused():
    refused("fl_trainer", "--self-test", "linear/od", words=["'linear/od'", "'linear/odd'"])
    refused("fl_trainer", "--self-test", "relu", "--skip", "relu", words=["skipped"])
    refused("fl_trainer", "--self-test", "--device", "tpu", words=["tpu"])
    assert "--self-test" in run("fl_trainer", "--help").stdout
    assert "--skip" in run("fl_trainer", "--self-test", "--help").stdout


def test_nn_alone_is_configured_with_no_library(tmp_path):
    options = ["-DFLURRY_NN_ONLY=ON", "-DFLURRY_CUDA=OFF", "-DCMAKE_DISABLE_FIND_PACKAGE_PkgConfig=ON"]
    subprocess.run(["cmake", "-S", ROOT, "-B", tmp_path, "-G", "Unix Makefiles", *options], check=True)
    links = list(tmp_path.glob("**/link.txt"))
    assert {"fl_self_test.dir", "bench_detection_step.dir"} <= {path.parent.name for path in links}
    words = {word for path in links for word in path.read_text().split()}
    assert {word for word in words if word.startswith("-l") or ".so" in word} <= {"-lm", "-ldl", "-lpthread"}


@pytest.mark.slow
def test_the_gpu_script_runs_to_its_end_on_the_cpu(tmp_path):
    pytest.importorskip("torchvision")
    command = [ROOT / "scripts/gpu.sh", "--device", "cpu", "--", "--small", "--turns", "1", "--tf32", "off"]
    environment = os.environ | {"FL_GPU_BUILD": str(tmp_path), "PYTHON": sys.executable}
    output = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert "model/faster_rcnn_r50_fpn" in output
    assert output.count("| off |") == 3
