"""The loop that the user writes."""

import atexit
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from types import FrameType, TracebackType
from typing import Any, SupportsFloat

from flurry._departure import Departure, explain, uncaught
from flurry._library import EVALUATE, FINISHED, Client, Error, Job, Task
from flurry._metrics import bind_evaluation, read_count, read_number, read_scores
from flurry._model import Model


class Round:
    """One turn of the loop."""

    number: int
    """From 1. A trainer skips the rounds that it is not drawn for, and after a crash may repeat some."""
    rounds: int
    """The last round's number."""
    seed: int
    """32 bits from the job's seed, the trainer and the round, so that a repeated round can be the same."""
    trainer: int
    trainers: int
    recipe: Mapping[str, Any]
    """Every key of the job's recipe, as in `round.recipe["local"]["lr"]`."""

    def __init__(self, client: Client, job: Job, task: Task) -> None:
        self.number, self.rounds, self.seed = task.number, task.rounds, task.seed % 2**32
        self.trainer, self.trainers, self.recipe = job.trainer, job.trainers, job.recipe
        self._client = client
        self._sums: dict[str, tuple[float, int]] = {}
        self._over = False

    def __repr__(self) -> str:
        return f"<round {self.number} of {self.rounds}>"

    def report(
        self,
        metrics: Mapping[str, SupportsFloat] | None = None,
        /,
        *,
        samples: int = 1,
        **more: SupportsFloat,
    ) -> None:
        """Reports training metrics, as in `round.report(loss=loss)`.

        Several reports of one name are averaged, each weighing its `samples`.
        """
        if self._over:
            raise Error(f"round {self.number} is over; report from within the loop")
        weight = read_count("samples", samples)
        for name, value in {**(metrics or {}), **more}.items():
            total, count = self._sums.get(name, (0.0, 0))
            if weight > 0:
                self._sums[name] = total + weight * read_number(name, value), count + weight

    @property
    def cancelled(self) -> bool:
        """Whether the update is no longer wanted, as after `federation.round_timeout`."""
        return self._over or self._client.is_cancelled()


class _Session:
    """One trainer's time in a job."""

    def __init__(self, model: Model, samples: int, evaluate: Callable[[], object] | None) -> None:
        self._model, self._samples, self._evaluate = model, samples, evaluate
        self._round: Round | None = None
        self._finished = False
        self._earlier = uncaught()
        self.departure: Departure | None = None
        self.client = Client()

    def join(self, options: Mapping[str, "str | os.PathLike[str] | None"]) -> None:
        for option, value in options.items():
            self.client.set(option, value)
        self.job = self.client.open()
        self._model.bind(self.client, self.job)
        self.client.connect(self._samples, self._evaluate is not None)
        _sessions.add(self)

    def _send_update(self, round: Round) -> None:
        round._over = True
        if not self.client.is_cancelled():
            self._model.write(self.client)
        for name, (total, count) in round._sums.items():
            self.client.report(name, total / count, self._samples)
        self.client.send()

    def _send_scores(self, evaluate: Callable[[], object]) -> None:
        with self._model.evaluating():
            means, count = read_scores(evaluate())
        for name, mean in means.items():
            self.client.report(name, mean, max(self._samples, 1) if count is None else count)
        self.client.send()

    def _await_round(self) -> Round | None:
        if self._round:
            self._send_update(self._round)
        while True:
            task = self.client.next()
            self._model.load(self.client)
            if task.kind != EVALUATE:
                return None if task.kind == FINISHED else Round(self.client, self.job, task)
            self._send_scores(self._evaluate or dict)

    def advance(self) -> Round:
        if self.departure:
            self.departure.settle()
        if not self._finished:
            try:
                self._round = self._await_round()
            except BaseException as error:
                self.leave(explain(error))
                raise
            if self._round:
                return self._round
            self._finished = True
            self.leave(None)
        raise StopIteration

    def leave(self, failure: str | None) -> None:
        self.client.close(failure)
        _sessions.discard(self)

    def abandon(self, frame: FrameType) -> None:
        if not (self.client.closed or self.client.inherited or self.departure):
            self.departure = Departure(frame, self.leave)
            self.departure.watch()

    def end_with_the_program(self) -> None:
        if self.departure:
            self.departure.settle()
        error = uncaught()
        self.leave(explain(error) if error and error is not self._earlier else "the program exited")


_sessions: set[_Session] = set()


@atexit.register
def _end_sessions() -> None:
    for session in list(_sessions):
        session.end_with_the_program()


def _finish_departures() -> None:
    """A loop that has just been left may still hold the state folder that the next one needs."""
    for session in list(_sessions):
        if session.departure:
            session.departure.settle()
            session.leave(None)


class _Loop:
    """What a `for` statement holds. It is dropped when the statement ends, however that happens."""

    def __init__(self, rounds: "Rounds") -> None:
        self._rounds = rounds

    def __iter__(self) -> "_Loop":
        return self

    def __next__(self) -> Round:
        return next(self._rounds)

    def __del__(self) -> None:
        self._rounds._abandon(sys._getframe().f_back)


class Rounds:
    """What `rounds` returns. Loop over it once. It may also be closed, or used in a `with` statement."""

    def __init__(self, session: _Session) -> None:
        self._session = session

    def __iter__(self) -> Iterator[Round]:
        return _Loop(self)

    def __next__(self) -> Round:
        return self._session.advance()

    def close(self, reason: str = "the program closed its rounds") -> None:
        """Leaves the job, unless it is finished. Any thread may call this."""
        self._session.leave(reason)

    def __enter__(self) -> "Rounds":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close(explain(error) if error else "the training loop was left early")

    def _abandon(self, frame: FrameType | None) -> None:
        if frame:
            self._session.abandon(frame)

    def __del__(self) -> None:
        self._abandon(sys._getframe().f_back)


def rounds(
    model: object,
    trainer_id: int | str | None = None,
    samples: int | None = None,
    *,
    config: "str | os.PathLike[str] | None" = None,
    evaluate: Callable[..., object] | None = None,
    state: "str | os.PathLike[str] | None" = None,
    scheduler: str | None = None,
    ep: str | None = None,
) -> Rounds:
    """Joins a job. Each turn of a loop over the result starts with the global weights in `model`, and its end
    sends the update. After the loop, `model` holds the final weights.

    An exception or a `break` sends no update, and leaves the job, telling the scheduler why.

    Args:
        model: A `torch.nn.Module`, or a dict of NumPy arrays or PyTorch tensors. It is changed in place.
        trainer_id: By default FLURRY_TRAINER_ID, or that of `config` if it is a trainer's own folder.
        samples: How many this trainer has, which is its weight in the average.
        config: The trainer's folder, or its parent. By default FLURRY_CONFIG, or fl_job_config.
        evaluate: Scores each round's model. It takes the model or nothing, and returns a dict of means or the
            loss, alone or in a tuple with the number of test samples.
        state: Where to keep state. By default FLURRY_STATE, or job_dir/state/trainer<id>.
        scheduler: HOST:PORT. By default FLURRY_SCHEDULER, or network.scheduler.
        ep: Where to serve the status. By default FLURRY_EP, or loopback at network.trainer_port + id.

    Raises:
        InvalidError: At once, for a bad argument or folder, or a model that differs from the job's.
        Error: From the loop, if the job fails or the scheduler stays away.
    """
    _finish_departures()
    count = read_count("samples, the size of this trainer's data,", samples)
    found = Model(model)
    session = _Session(found, count, None if evaluate is None else bind_evaluation(evaluate, model))
    options = {"config": config, "state": state, "scheduler": scheduler, "ep": ep, "device": found.device}
    try:
        session.join(options | {"id": None if trainer_id is None else str(trainer_id)})
    except BaseException as error:
        session.leave(explain(error))
        raise
    return Rounds(session)
