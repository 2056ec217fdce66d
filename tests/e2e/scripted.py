"""All of a job's trainers in one loop, sending made-up updates to any number of servers."""

import time

import numpy as np
import zmq
from federation import PATIENCE
from rogue import CHUNK, FINISH, TRAIN, Rogue, message_class

BLOCK = 4096


class Scripted(Rogue):
    def __init__(self, job, trainer, samples):
        super().__init__(job, trainer, samples)
        addresses = job.settings["network.servers"]
        self.servers = [
            self.server,
            *(self.dial(f"server{j}", addresses[j]) for j in range(1, len(addresses))),
        ]
        self.state |= {"servers": len(addresses)}
        self.pushed, self.left = 0, False

    def push_slices(self, delta):
        blocks = -(-len(delta) // BLOCK)
        for j, server in enumerate(self.servers):
            self.server = server
            part = delta[slice(*(blocks * k // len(self.servers) * BLOCK for k in (j, j + 1)))]
            for index, start in enumerate(range(0, len(part), CHUNK)):
                self.push(part[start : start + CHUNK], index)

    def obey(self, message, update):
        self.order = order = message.trainer_order
        if order.task == FINISH or order.terms.leave:
            self.report(leaving=True)
            self.left = True
        elif order.upload_credit not in (0, self.pushed):
            self.pushed = order.upload_credit
            self.push_slices(update(message.round, self.state["id"]))
        elif order.task == TRAIN and order.assignment != self.state.get("done"):
            self.report(
                done=order.assignment, held_generation=order.terms.generation, held_round=order.model_round
            )


def run_scripted(job, samples, update):
    """Runs the job. `samples` is by id, and `update(round, id)` gives the vector that travels."""
    job.start("scheduler", *job.servers)
    trainers = [Scripted(job, trainer, count) for trainer, count in samples.items()]
    deadline = time.monotonic() + PATIENCE
    beat = 0
    while staying := {trainer.scheduler: trainer for trainer in trainers if not trainer.left}:
        assert time.monotonic() < deadline, "the job did not end"
        if time.monotonic() > beat:
            beat = time.monotonic() + 0.1
            for trainer in staying.values():
                trainer.report()
        for socket in zmq.select(list(staying), [], [], 0.1)[0]:
            staying[socket].obey(message_class().FromString(socket.recv()), update)
    job.wait()
    for trainer in trainers:
        for socket in (trainer.scheduler, *trainer.servers):
            socket.close()
    return job


def checkpointed(job, size):
    """The shared vector of the last round, from the servers' files."""
    vector = np.full(size, np.nan, np.float32)
    for path in job.dir.glob(f"state/server*/round{job.settings['rounds']:06}-*.checkpoint"):
        begin, count = map(int, path.stem.split("-")[-2:])
        vector[begin : begin + count] = np.fromfile(path, np.float32, count, offset=32)
    return vector
