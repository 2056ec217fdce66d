"""The operation suite on the double: it passes the back end, and fails copies of it with a bug planted."""

import pytest
from support import run, run_json

LARGE = "model/*_fpn"


def self_test(*cases, **options):
    return run("fl_trainer", "--self-test", "--device", "cuda", *cases, timeout=900, **options)


def test_every_operation_agrees_with_the_cpu(double):
    report = run_json("fl_trainer", "--self-test", "--device", "cuda", "--skip", LARGE, timeout=900)
    assert report["device"] == "cuda:0" and len(report["cases"]) > 60
    assert all(case["passed"] and len(case["modes"]) == 4 for case in report["cases"])


@pytest.mark.slow
def test_the_resnet_detectors_agree_with_the_cpu(double):
    assert self_test(LARGE).stdout.count(" ok") == 2


@pytest.mark.parametrize(
    ("plant", "case", "symptom"),
    [
        ("transposed_product", "linear/square", "is off by"),
        ("wrong_gate_order", "gru/wide", "is off by"),
        ("missing_wait", "steps/equal", "without waiting for their copy"),
        ("lost_recording", "linear/square", "could not be recorded"),
        ("missing_stream_wait", "steps/equal", "is off by"),
    ],
)
def test_a_planted_bug_is_caught(double, plant, case, symptom):
    self_test(case)
    double.use(plant)
    result = self_test(case, status=1)
    assert symptom in result.stdout + result.stderr
