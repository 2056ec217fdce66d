"""Privacy ledgers, read by docs/design.md."""

import struct

LEDGER = "privacy.ledger"


def ledger_path(job_dir, role):
    return job_dir / "state" / role / LEDGER


def read_ledger(job_dir, role):
    """Its (rate, noise, steps) entries."""
    path = ledger_path(job_dir, role)
    if not path.exists():
        return []
    content = path.read_bytes()[32:]
    [count] = struct.unpack_from("<Q", content, 24)
    return list(struct.iter_unpack("<3d", content[32 : 32 + 24 * count]))


def steps_charged(job_dir, role):
    return sum(steps for _, _, steps in read_ledger(job_dir, role))


def epsilons(lines):
    return [line["epsilon"] for line in lines]
