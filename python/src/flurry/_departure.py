"""Finds out why a `for` loop let go of its iterator.

Python tells an iterator nothing of an exception in the loop's body: it only drops it, just as `break` does.
But the exception shows a moment later, in a handler or in a calling frame. So from that moment the thread is
traced, as a debugger would trace it, for a few instructions. Training itself is never traced.

An exception that nothing catches shows in `sys.last_value`, which a timer and the exit handler look at. They
are all that there is under a debugger or a coverage tool, whose tracing is left alone.
"""

import inspect
import os
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import FrameType, TracebackType
from typing import Any

_INSTRUCTIONS = 16  # far more than it takes to enter a handler
_SECONDS = 1.0


def _place(file: str, line: int | None) -> str:
    return f"{os.path.basename(file)}:{line}"


def explain(error: BaseException, trace: TracebackType | None = None) -> str:
    """One line, with the place in the user's own code."""
    if isinstance(error, KeyboardInterrupt):
        return "stopped by Ctrl-C"
    try:
        message = " ".join(str(error).split())
    except Exception:
        message = ""
    text = f"{type(error).__name__}: {message:.250}" if message else type(error).__name__
    places = [
        _place(frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(trace or error.__traceback__)
        if not frame.f_code.co_filename.startswith(os.path.dirname(__file__) + os.sep)
        and "-packages" + os.sep not in frame.f_code.co_filename
    ]
    return f"{text} ({places[-1]})" if places else text


def uncaught() -> BaseException | None:
    return getattr(sys, "last_value", None)


def _is_generator(frame: FrameType) -> bool:
    return bool(frame.f_code.co_flags & inspect.CO_GENERATOR)


class Departure:
    """`frame` has just dropped the iterator. `leave` is called once, with the reason, perhaps on a timer."""

    def __init__(self, frame: FrameType, leave: Callable[[str], None]) -> None:
        self._leave: list[Callable[[str], None]] = [leave]
        self._earlier = sys.exc_info()[1], uncaught()
        self._frames = [one for one, _ in traceback.walk_stack(frame)]
        # The loop is in the first frame that is no generator, such as a progress bar's, or in one before it.
        depth = next((i for i, one in enumerate(self._frames) if not _is_generator(one)), 0)
        self._reached = {one: one.f_lasti for one in self._frames[: depth + 1]}
        place = _place(self._frames[depth].f_code.co_filename, self._frames[depth].f_lineno)
        self._no_exception = f"the training loop was left early ({place})"
        self._left = _INSTRUCTIONS
        self._timer = threading.Timer(_SECONDS, self.settle)
        self._timer.daemon = True
        self._tracing = sys.gettrace() is None
        with suppress(RuntimeError):  # the interpreter is exiting
            self._timer.start()

    def watch(self) -> None:
        if self._tracing:
            for frame in self._frames:
                frame.f_trace, frame.f_trace_opcodes = self._on_step, True
            sys.settrace(self._on_call)

    def _unwatch(self) -> None:
        self._tracing = False
        for frame in self._frames:
            if frame.f_trace == self._on_step:
                frame.f_trace, frame.f_trace_opcodes = None, False
        self._frames.clear()
        if sys.gettrace() == self._on_call:
            sys.settrace(None)

    def _is_cause(self, error: BaseException | None, trace: TracebackType | None) -> bool:
        """Whether it came out of the loop, and not out of code before or after it."""
        if error is None or isinstance(error, GeneratorExit) or any(error is old for old in self._earlier):
            return False
        while trace and trace.tb_lasti > self._reached.get(trace.tb_frame, -1):
            trace = trace.tb_next
        return trace is not None

    def _on_call(self, frame: FrameType, event: str, argument: object) -> None:
        if not self._leave:
            self._unwatch()

    def _on_step(self, frame: FrameType, event: str, argument: Any) -> None:
        _, error, trace = argument if event == "exception" else sys.exc_info()
        self._left -= event == "opcode" and not _is_generator(frame)
        found = self._is_cause(error, trace)
        if found or self._left <= 0 or not self._leave:
            self._unwatch()
            self.settle(explain(error, trace) if found and error else None)

    def settle(self, reason: str | None = None) -> None:
        """Stops waiting for a better reason."""
        error = uncaught()
        if reason is None and error and self._is_cause(error, error.__traceback__):
            reason = explain(error)
        self._timer.cancel()
        try:
            leave = self._leave.pop()
        except IndexError:
            return
        self._reached = {}
        self._earlier = None, None
        leave(reason or self._no_exception)
