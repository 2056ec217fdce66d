"""libflurry, through ctypes. include/flurry.h describes each call."""

import ctypes
import json
import logging
import os
import queue
import sys
import threading
import time
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

OK, INVALID, AGAIN = 0, 2, 3
TRAIN, EVALUATE, FINISHED = 1, 2, 3
FROZEN = 2

_PACKAGES = "libzmq5 libprotobuf-c1 libuv1 libssl3 libyaml-0-2 libjansson4 zlib1g libmicrohttpd12"


class Error(RuntimeError):
    """The job failed, or this trainer could not take part in it."""

    __module__ = "flurry"


class InvalidError(Error, ValueError):
    """A bad argument, folder or model: trying again will not help."""

    __module__ = "flurry"


class _Job(ctypes.Structure):
    _fields_ = (("trainer", c_int64), ("trainers", c_int64), ("tensor_count", c_size_t), ("recipe", c_char_p))


class _Tensor(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("type", c_char_p), ("kind", c_int))


class _Round(ctypes.Structure):
    _fields_ = (("task", c_int), ("number", c_int64), ("rounds", c_int64), ("seed", c_uint64))


class Job(NamedTuple):
    trainer: int
    trainers: int
    recipe: dict[str, Any]
    kinds: dict[str, int]  # of each tensor, by its name


class Task(NamedTuple):
    kind: int
    number: int
    rounds: int
    seed: int


_Log = ctypes.CFUNCTYPE(None, c_char_p, c_void_p)
_CALLS: dict[str, tuple[Any, ...]] = {  # the result, then the arguments after the client
    "error": (c_char_p,),
    "set": (c_int, c_char_p, c_char_p),
    "on_log": (None, _Log, c_void_p),
    "open": (c_int, POINTER(POINTER(_Job))),
    "tensor_at": (POINTER(_Tensor), c_size_t),
    "bind": (c_int, c_char_p, c_char_p, c_size_t, POINTER(c_int64), c_void_p),
    "save": (c_int, c_char_p),
    "connect": (c_int, c_uint64, c_uint64),
    "next": (c_int, c_double, POINTER(POINTER(_Round))),
    "interrupt": (None,),
    "read": (c_int, c_char_p, c_void_p, c_size_t),
    "write": (c_int, c_char_p, c_void_p, c_size_t),
    "report": (c_int, c_char_p, c_double, c_double),
    "is_cancelled": (c_int,),
    "send": (c_int,),
    "fail": (None, c_char_p),
    "close": (None,),
}


def _load() -> ctypes.CDLL:
    path = os.environ.get("FLURRY_LIBRARY") or str(Path(__file__).with_name("libflurry.so"))
    try:
        library = ctypes.CDLL(path)
    except OSError as error:
        mend = (
            f"on Debian or Ubuntu, run: sudo apt-get install {_PACKAGES}"
            if os.path.exists(path)
            else "install the package with pip, or name a built libflurry.so in FLURRY_LIBRARY"
        )
        raise ImportError(f"cannot load Flurry's library ({error}); {mend}") from None
    library.flurry_version.restype = c_char_p
    library.flurry_new.restype = c_void_p
    for name, (result, *arguments) in _CALLS.items():
        call = getattr(library, f"flurry_{name}")
        call.restype, call.argtypes = result, [c_void_p, *arguments]
    return library


_library = _load()
_logger = logging.getLogger("flurry")


def version() -> str:
    return str(_library.flurry_version().decode())


def _encode(text: str) -> bytes:
    return text.replace("\0", "\\0").encode(errors="backslashreplace")


class Client:
    """One flurry_client. Any thread may close it."""

    def __init__(self) -> None:
        self._handle = _library.flurry_new()
        if not self._handle:
            raise MemoryError
        self.closed = False
        self._name = "flurry"
        self._process = os.getpid()
        self._using, self._closing = threading.RLock(), threading.RLock()
        # ctypes swallows a KeyboardInterrupt that is raised within a callback, so this one runs no Python
        # code. The context lands in put's `block`, which it ignores.
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._callback = _Log(self._lines.put)
        _library.flurry_on_log(self._handle, self._callback, None)

    @property
    def inherited(self) -> bool:
        """Whether this process is the child of a fork."""
        return os.getpid() != self._process

    def log(self, line: str) -> None:
        """A program that has not set up logging would otherwise never say why it is waiting."""
        if _logger.hasHandlers():
            warns = line.startswith(("warning: ", "cannot ")) or "refused" in line or "dropped us" in line
            _logger.log(logging.WARNING if warns else logging.INFO, "%s: %s", self._name, line)
        elif sys.stderr and not sys.stderr.closed:
            print(f"{time.strftime('%F %T')} {self._name}: {line}", file=sys.stderr, flush=True)

    def _relay_log(self) -> None:
        while not self._lines.empty():
            self.log(self._lines.get().decode(errors="replace"))

    def _call(self, call: Any, *arguments: object) -> int:
        if self.inherited:
            raise InvalidError("these rounds belong to the process that this one was forked from")
        with self._using:
            if self.closed:
                raise Error("this trainer has left the job; call flurry.rounds again to rejoin it")
            status = int(call(self._handle, *arguments))
            self._relay_log()
            if status not in (OK, AGAIN):
                message = _library.flurry_error(self._handle).decode(errors="replace")
                raise (InvalidError if status == INVALID else Error)(message)
        return status

    def set(self, option: str, value: "str | os.PathLike[str] | None") -> None:
        if value is not None:
            self._call(_library.flurry_set, option.encode(), os.fsencode(value))

    def open(self) -> Job:
        found = POINTER(_Job)()
        self._call(_library.flurry_open, byref(found))
        job = found.contents
        self._name = f"trainer {job.trainer}"
        tensors = (_library.flurry_tensor_at(self._handle, i).contents for i in range(job.tensor_count))
        kinds = {tensor.name.decode(): tensor.kind for tensor in tensors}
        return Job(job.trainer, job.trainers, json.loads(job.recipe), kinds)

    def bind(self, name: str, dtype: str, shape: tuple[int, ...], address: int | None = None) -> None:
        sizes = (c_int64 * len(shape))(*shape)
        self._call(_library.flurry_bind, _encode(name), dtype.encode(), len(shape), sizes, address)

    def save(self, path: "str | os.PathLike[str]") -> None:
        self._call(_library.flurry_save, os.fsencode(path))

    def connect(self, samples: int, evaluates: bool) -> None:
        self._call(_library.flurry_connect, samples, int(evaluates))

    def next(self) -> Task:
        """A signal ends a wait at once. The limit only lets the log through."""
        found = POINTER(_Round)()
        while self._call(_library.flurry_next, 0.25, byref(found)) == AGAIN:
            pass
        return Task(found.contents.task, found.contents.number, found.contents.rounds, found.contents.seed)

    def read(self, name: str, address: int, size: int) -> None:
        self._call(_library.flurry_read, name.encode(), address, size)

    def write(self, name: str, address: int, size: int) -> None:
        self._call(_library.flurry_write, name.encode(), address, size)

    def report(self, name: str, mean: float, count: float) -> None:
        self._call(_library.flurry_report, _encode(name), mean, count)

    def is_cancelled(self) -> bool:
        if self.inherited:
            return True
        with self._using:
            return self.closed or bool(_library.flurry_is_cancelled(self._handle))

    def send(self) -> None:
        self._call(_library.flurry_send)

    def close(self, failure: str | None = None) -> None:
        if self.inherited:
            return
        with self._closing:
            if self.closed:
                return
            self.closed = True
            _library.flurry_interrupt(self._handle)
            with self._using:
                try:
                    if failure:
                        _library.flurry_fail(self._handle, _encode(failure))
                finally:
                    _library.flurry_close(self._handle)
                self._relay_log()
