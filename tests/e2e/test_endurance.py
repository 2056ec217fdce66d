"""Nothing grows with the rounds."""

import psutil
from support import sanitized


def test_2000_rounds_with_a_stalled_trainer_leak_no_memory_or_descriptors(make_job):
    settings = {"rounds": 10**6, "local.steps": 1, "local.batch_size": 4, "federation.peer_timeout": 2}
    job = make_job(settings | {"federation.servers": 2}).start()
    job.await_round(5)
    job.freeze("trainer1")

    def measure(rounds):
        job.await_round(rounds)
        processes = {role: psutil.Process(process.pid) for role, process in job.processes.items()}
        # The least of several looks, since a checkpoint being written holds a descriptor or two.
        return {
            role: (one.memory_info().rss, min(one.num_fds() for _ in range(200)))
            for role, one in processes.items()
        }

    start = len(job.metrics()) + 500
    early = measure(start)
    for rounds in range(500, 2001, 500):
        late = measure(start + rounds)
    for role, (memory, descriptors) in late.items():
        assert descriptors <= early[role][1] + 1, role
        assert sanitized() or memory - early[role][0] < 512 << 10, role  # sanitizers hold freed memory back
    assert job.metrics()[-1]["trainers"] == [0, 2]
    assert len(list((job.dir / "state/server0").glob("*.checkpoint"))) <= 3
