"""Times one of our step benchmarks and a peer in turns, so that both see the same machine. See turns.h."""

import math
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

Step = Callable[[], int]  # takes the peer's next step, and gives its number of predictions


@dataclass(frozen=True)
class Timing:
    turns: int
    seconds: float
    cpu_time: bool = False
    wait: Callable[[], None] | None = None  # for the peer's device to finish


class Answer(NamedTuple):
    speed: float
    mebibytes: float
    device: str


@contextmanager
def our_side(command: list[str], timing: Timing) -> Iterator[Callable[[], Answer]]:
    """Starts the program, and gives a function that has it take a turn."""
    command = [*command, "--seconds", str(timing.seconds)] + ["--cpu-time"] * timing.cpu_time
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as worker:

        def take_turn() -> Answer:
            assert worker.stdin and worker.stdout
            worker.stdin.write(b"\n")
            words = worker.stdout.readline().decode().strip().split(maxsplit=3)
            if not words or not math.isfinite(float(words[1])):
                raise RuntimeError(f"{' '.join(command)} {'diverged' if words else 'failed'}")
            return Answer(float(words[0]), float(words[2]), words[3])

        yield take_turn


def their_turn(step: Step, timing: Timing) -> float:
    """Predictions a second."""
    clock = time.thread_time if timing.cpu_time else time.perf_counter
    start = clock()
    predictions = step()
    while clock() - start < timing.seconds:
        predictions += step()
    if timing.wait:
        timing.wait()
    return predictions / (clock() - start)


def compare(command: list[str], step: Step, timing: Timing) -> tuple[list[float], list[float], str]:
    """Returns our speed in each turn, the peer's, and our device. A first turn of each only warms up."""
    with our_side(command, timing) as our_turn:
        turns = [(our_turn(), their_turn(step, timing)) for _ in range(timing.turns + 1)][1:]
    return [ours.speed for ours, _ in turns], [theirs for _, theirs in turns], turns[0][0].device
