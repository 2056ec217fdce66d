"""An installation with a plug-in and a driver of the test's choosing; see tests/plugin/."""

import os
import shutil
import subprocess

from support import BUILD, program

STAND_INS = BUILD / "tests/plugin"


class Prefix:
    def __init__(self, folder):
        self.folder, self.plugin = folder, folder / "lib/flurry/libflurry_cuda.so"
        for part in ("bin", "lib/flurry", "driver"):
            (folder / part).mkdir(parents=True)
        for name in ("fl_trainer", "fl_sim", "fl_model", "fl_scheduler", "fl_server"):
            shutil.copy(program(name), folder / "bin")
        shutil.copy(STAND_INS / "libpretend_cuda.so", self.plugin)
        shutil.copy(STAND_INS / "libdriver_cuda.so", folder / "driver/libcuda.so.1")
        self.environment = {key: value for key, value in os.environ.items() if key != "CUDA_VISIBLE_DEVICES"}
        self.environment["LD_LIBRARY_PATH"] = str(folder / "driver")

    def run(self, name, *arguments, status=0, **variables):
        """Runs a program of bin/, or any other by its absolute path."""
        command = [self.folder / "bin" / name, *map(str, arguments)]
        environment = self.environment | variables
        result = subprocess.run(
            command, capture_output=True, text=True, timeout=300, env=environment, cwd=self.folder.parent
        )
        assert result.returncode == status, f"{command} exited {result.returncode}:\n{result.stderr}"
        return result
