import json
import shutil

import pytest

pytest.register_assert_rewrite("federation", "prefix", "support")

import support  # noqa: E402 (only modules imported after that call are rewritten)
from federation import Job  # noqa: E402
from prefix import Prefix  # noqa: E402

VARIANTS = support.BUILD / "tests/cuda"


@pytest.fixture(autouse=True)
def toolkit():
    if not (VARIANTS / "double").is_dir():
        pytest.skip("needs a build with the CUDA toolkit and cuDNN")


class Double(Prefix):
    """The programs, beside the back end as built against the double."""

    def __init__(self, folder):
        super().__init__(folder)
        self.report = folder / "counts.jsonl"
        self.use("prefix")

    def use(self, variant):
        shutil.copy(VARIANTS / variant / self.plugin.relative_to(self.folder), self.plugin)

    def take_counts(self):
        """Those of each process that has used a device and ended since the last call."""
        lines = self.report.read_text().splitlines() if self.report.exists() else []
        self.report.unlink(missing_ok=True)
        return [json.loads(line) for line in lines]


@pytest.fixture
def double(tmp_path, monkeypatch):
    """Makes every program that the test runs see one device of the double."""
    prefix = Double(tmp_path / "prefix")
    (prefix.folder / "bin/fl_jobgen").symlink_to(support.program("fl_jobgen"))
    monkeypatch.setattr(support, "BUILD", prefix.folder)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("FL_DOUBLE_REPORT", str(prefix.report))
    monkeypatch.setenv("LD_LIBRARY_PATH", prefix.environment["LD_LIBRARY_PATH"])
    return prefix


@pytest.fixture
def job(double, tmp_path):
    """Three trainers of mnist_softmax, not yet started."""
    made = Job(tmp_path / "job")
    yield made
    made.close()
