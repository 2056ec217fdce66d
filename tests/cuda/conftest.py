import json
import os
import shutil

import pytest

pytest.register_assert_rewrite("federation", "support")

import support  # noqa: E402 (only modules imported after that call are rewritten)
from federation import Job  # noqa: E402

BUILD = support.BUILD
PLUGIN = "lib/flurry/libflurry_cuda.so"


@pytest.fixture(autouse=True)
def real_plugin():
    if not (BUILD / PLUGIN).exists():
        pytest.skip("needs a build with the CUDA toolkit and cuDNN")
    return BUILD / PLUGIN


class Installation:
    """The programs, beside the back end as built against the double."""

    def __init__(self, folder):
        self.folder, self.report = folder, folder / "counts.jsonl"
        shutil.copytree(BUILD / "bin", folder / "bin", copy_function=link_or_copy)
        (folder / PLUGIN).parent.mkdir(parents=True)
        self.use("prefix")

    def use(self, variant):
        shutil.copy(BUILD / "tests/cuda" / variant / PLUGIN, self.folder / PLUGIN)

    def take_counts(self):
        """Those of each process that has used a device and ended since the last call."""
        lines = self.report.read_text().splitlines() if self.report.exists() else []
        self.report.unlink(missing_ok=True)
        return [json.loads(line) for line in lines]


def link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


@pytest.fixture
def double(real_plugin, tmp_path, monkeypatch):
    """Makes every program that the test runs see one device of the double."""
    installation = Installation(tmp_path / "prefix")
    monkeypatch.setattr(support, "BUILD", installation.folder)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("FL_DOUBLE_REPORT", str(installation.report))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILD / "tests/cuda/double/driver"), prepend=os.pathsep)
    return installation


@pytest.fixture
def job(double, tmp_path):
    """Three trainers of mnist_softmax, not yet started."""
    made = Job(tmp_path / "job")
    yield made
    made.close()
