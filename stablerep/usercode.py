"""The user's own functions: finding them, reporting their faults, and never running stale code."""

import hashlib
import importlib.machinery
import importlib.util
import inspect
import linecache
import os
import random
import re
import site
import sys
import sysconfig
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeAlias
from uuid import uuid4

import cloudpickle
import numpy as np

from stablerep.exceptions import InputError, MethodError, NotDefinedError, Stopped, suggest

Function: TypeAlias = Callable[..., Any]

NAMED = re.compile(r"(?i)(.+\.py|\w+(\.\w+)*):\w+")  # FILE.py:FUNCTION or MODULE:FUNCTION
# A file outside these folders is the user's, and may be edited between two runs.
_FIXED = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
_FIXED += [str(Path(__file__).parent), "/proc", "/sys"]
LIBRARIES = tuple(f"{folder}{os.sep}" for folder in _FIXED)
ANY = "any"  # in the place of a fingerprint that need not match
READING = "open", "os.scandir", "os.listdir", "sqlite3.connect"  # Python's audit events


@dataclass(frozen=True)
class OwnFunction:
    """A function, or the source of its file. Workers run that source, and it keys the cache."""

    name: str  # as the user wrote it
    given: Function | None = None
    module: str = ""
    path: str = ""
    root: str = ""  # the folder from which it may import
    source: bytes = b""
    params: Mapping[str, Any] = field(default_factory=dict)  # passed as keywords

    @classmethod
    def find(cls, name: str | Function, folder: Path = Path()) -> "OwnFunction":
        """Read a named function and run its file, so that a mistake shows before any work."""
        if callable(name):
            return cls(describe(name), name)
        module = name.rpartition(":")[0]
        with scope(uuid4().hex):
            with _reported(f"cannot load {name}"):
                if module.lower().endswith(".py"):
                    path = (folder / Path(module).expanduser()).absolute()
                    module, folder = f"own_{hashlib.sha256(bytes(path)).hexdigest()}", path.parent
                else:
                    _allow_imports(str(folder.absolute()))
                    found = importlib.util.find_spec(module)
                    if not (found and found.origin):
                        raise ModuleNotFoundError(f"No module named '{module}'. A file ends in .py")
                    path = Path(found.origin)
                own = cls(name, None, module, str(path), str(folder.absolute()), path.read_bytes())
            own.function("cannot load")
        return own

    def __str__(self) -> str:
        return self.name

    def __call__(self, *arguments: Any, rng: Any = None) -> Any:
        """Call it with a copy of its parameters, and the generator if it has one named `rng`."""
        more = {"rng": rng} if rng and self.takes_rng else {}
        return self.function()(*arguments, **deepcopy(dict(self.params)), **more)

    @property
    def takes_rng(self) -> bool:
        return "rng" in inspect.signature(self.function()).parameters

    @property
    def own(self) -> bool:
        """Whether it is the user's. Some built-in learners are such functions too."""
        return not str(getattr(self.given, "__module__", "")).startswith("stablerep.")

    @contextmanager
    def reported(self, what: str, seed: int) -> Iterator[None]:
        """Within this, a failure is a `MethodError` that cites the user's line."""
        with scope():
            function = self.function()
            inner = inspect.unwrap(getattr(function, "func", function))
            code = getattr(inner, "__code__", None) or getattr(inner.__call__, "__code__", None)
            place = (code.co_filename, code.co_firstlineno) if code and self.own else ()
            with _seeded(seed), _reported(what, *place):
                yield

    def function(self, failure: str = "a worker cannot load") -> Function:
        """`find` has loaded it in the main process, so later only a worker can fail to."""
        if self.given:
            return self.given
        with scope(), _reported(f"{failure} {self.name}", self.path):
            names = _run_module(self.module, self.path, self.root, self.source)
        function: Function | None = names.get(wanted := self.name.rpartition(":")[2])
        if not callable(function):
            others = [key for key, value in names.items() if inspect.isfunction(value)]
            hint = suggest(wanted, others) if others else "Define it there."
            raise MethodError(f"{failure} {self.name}: it has no function '{wanted}'. {hint}")
        return function


def describe(value: Any) -> str:
    """Return a short text for a function or any other object, which is the same in every run."""
    inner = value.func if isinstance(value, partial) else value
    if isinstance(inner, float):
        return f"{inner:g}"
    if isinstance(inner, tuple | list):
        return f"[{', '.join(map(describe, inner))}]"
    if isinstance(inner, str | int | dict | np.generic | None):
        return str(inner)
    return str(getattr(inner, "__name__", type(inner).__name__)).strip("<>")


class _Process:
    """What the user's code has left in this process during the present run."""

    lock = threading.RLock()  # that code may use global state, as `numpy.random.seed` does
    run, inside = "", False
    modules: set[str] = set()
    folders: list[str] = []  # that are in `sys.path` while that code runs
    files: dict[str, str] = {}  # the fingerprint of each, as it was when first opened


@contextmanager
def scope(run: str = "") -> Iterator[dict[str, str]]:
    """Run the user's code in one thread at a time. A new `run` imports the user's modules anew.

    It yields the files that this code has read during the run, once `watch_files` has been called.
    """
    with _Process.lock:
        if run not in ("", _Process.run) and not _Process.inside:
            for name in _Process.modules:
                sys.modules.pop(name, None)
            _Process.run, _Process.modules, _Process.folders, _Process.files = run, set(), [], {}
            _run_module.cache_clear()
            importlib.invalidate_caches()
        # Bytecode can hide an edit that is made within a second and keeps the file's size.
        before, known = (_Process.inside, sys.dont_write_bytecode), set(sys.modules)
        _Process.inside = sys.dont_write_bytecode = True
        sys.path += [folder for folder in _Process.folders if folder not in sys.path]
        try:
            yield _Process.files
        finally:
            _Process.inside, sys.dont_write_bytecode = before
            if not _Process.inside:
                sys.path[:] = [folder for folder in sys.path if folder not in _Process.folders]
            for name in sys.modules.keys() - known:
                own = getattr(sys.modules[name], "__dict__", {})
                place = own.get("__file__") or next(iter(own.get("__path__") or ()), None)
                if place and not str(place).startswith(LIBRARIES):
                    _Process.modules.add(name)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed the global generators, and give PyTorch one thread, so that jobs change nothing."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            stack.enter_context(torch.random.fork_rng(devices=[]))
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.manual_seed(seed)
            torch.set_num_threads(1)
        yield


@cache
def watch_files() -> None:
    """From now on, note each of the user's files and folders that is read within a `scope`."""

    def opened(event: str, details: tuple[Any, ...]) -> None:
        if event in READING and _Process.inside and not isinstance(details[0], int):
            path = os.path.abspath(os.fsdecode(details[0] or "."))  # noqa: PTH100
            with suppress(ValueError):  # it is no bytecode
                path = importlib.util.source_from_cache(path)
            if writes := event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR):
                _Process.files[str(Path(path).parent)] = ANY  # its own output is no input
            importing = event == "os.listdir" and path in map(os.path.abspath, sys.path)
            if not (writes or importing or path.startswith(LIBRARIES) or path in _Process.files):
                _Process.files[path] = ""  # the next line opens it too
                _Process.files[path] = fingerprint(path)

    sys.addaudithook(opened)


def fingerprint(path: str) -> str:
    """Return the SHA-256 of a file or of a folder's names, or nothing if there is none to read."""
    with suppress(OSError):
        if Path(path).is_dir():
            return hashlib.sha256(b"".join(sorted(map(bytes, Path(path).iterdir())))).hexdigest()
        if Path(path).is_file():
            with Path(path).open("rb") as stream:
                return hashlib.file_digest(stream, "sha256").hexdigest()
    return ""


@cache
def _run_module(module: str, path: str, root: str, source: bytes) -> dict[str, Any]:
    """Run `source` as a module. A worker may not have the file."""
    _allow_imports(root)
    loader = importlib.machinery.SourceFileLoader(module, path)
    spec = importlib.util.spec_from_file_location(module, path, loader=loader)
    assert spec
    sys.modules[module] = loaded = importlib.util.module_from_spec(spec)
    cloudpickle.register_pickle_by_value(loaded)  # its own workers could not import it
    lines = importlib.util.decode_source(source).splitlines(keepends=True)
    linecache.cache[path] = len(source), None, lines, path
    exec(compile(source, path, "exec"), vars(loaded))
    return vars(loaded)


def _allow_imports(folder: str) -> None:
    if folder not in sys.path:
        sys.path.append(folder)  # last, so that no file there hides a library
        _Process.folders.append(folder)


@contextmanager
def _reported(what: str, path: str = "", line: int | None = None) -> Iterator[None]:
    """Raise `MethodError` for any failure, citing its line in the user's file, or else `line`."""
    try:
        yield
    except NotDefinedError:
        raise
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == path]
        line = frames[-1].lineno if frames else getattr(error, "lineno", line)  # a SyntaxError
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        cause = f"{kind}{error}".removesuffix(": ")
        shown = Path(path).name
        place = f"\n  {shown}, line {line}: {linecache.getline(path, line).strip()}" if line else ""
        raise MethodError(f"{what}: {cause}{place}") from error
    finally:
        Stopped.check()
