"""The user's own method: a function `(problem, d)` that returns features, in a file or a module."""

import copy
import hashlib
import importlib.machinery
import importlib.util
import inspect
import linecache
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from stablerep.exceptions import InputError, MethodError, suggest
from stablerep.linalg.arrays import Matrix, dense, sparse_or_numbers
from stablerep.linalg.seeds import generator
from stablerep.methods.basis import Basis
from stablerep.problems.problem import Problem
from stablerep.stability.projection.model import fit_rows
from stablerep.stability.projection.project import project_model

Function: TypeAlias = Callable[..., Any]


@dataclass(frozen=True)
class OwnMethod:
    """A function with the source of its file. Workers run that source, and it keys the cache."""

    name: str  # as the user wrote it
    module: str
    path: str
    root: str  # the folder from which it may import
    source: bytes
    helpers: tuple[bytes, ...] = ()  # the text of the modules beside it that it has imported

    @classmethod
    def find(cls, name: str, folder: Path) -> "OwnMethod":
        """Read the method and run its file, so that a mistake shows before any work starts."""
        module = name.rpartition(":")[0]
        with _reported(f"cannot load {name}"):
            if module.lower().endswith(".py"):
                path = (folder / Path(module).expanduser()).absolute()
                module, folder = f"method_{hashlib.sha256(bytes(path)).hexdigest()}", path.parent
            else:
                _allow_imports(str(folder.absolute()))
                found = importlib.util.find_spec(module)
                if not (found and found.origin):
                    raise ModuleNotFoundError(f"No module named '{module}'. A file ends in .py")
                path = Path(found.origin)
            method = cls(name, module, str(path), str(folder.absolute()), path.read_bytes())
        method.function("cannot load")
        beside = {entry.stem for entry in folder.iterdir()}
        loaded = [own for key, own in sys.modules.items() if key.partition(".")[0] in beside]
        files = sorted(Path(getattr(own, "__file__", None) or "") for own in loaded)
        return replace(method, helpers=tuple(file.read_bytes() for file in files if file.is_file()))

    def __str__(self) -> str:
        return self.name

    def __call__(self, problem: Problem, d: int, seed: int) -> Basis:
        # `find` has loaded it in the main process, so loading can fail only in a worker.
        return own_basis(self.name, self.function("a worker cannot load"), problem, d, seed)

    def function(self, failure: str) -> Function:
        with _reported(f"{failure} {self.name}", self.path):
            names = _run_module(self.module, self.path, self.root, self.source)
        function: Function | None = names.get(wanted := self.name.rpartition(":")[2])
        if not callable(function):
            others = [key for key, value in names.items() if inspect.isfunction(value)]
            hint = suggest(wanted, others) if others else f"Define {wanted}(problem, d) there."
            raise MethodError(f"{failure} {self.name}: it has no function '{wanted}'. {hint}")
        return function


def own_basis(name: str, function: Function, problem: Problem, d: int, seed: int) -> Basis:
    """Call a function for d features. Return them unchanged, with a basis of their span."""
    with reported_in(function, f"{name} failed at d = {d}"):
        # Pass a copy, so that the function cannot alter the problem that it is judged on.
        returned = call(function, copy.deepcopy(problem), d, rng=generator(seed, "own", d))
        features = shaped(returned, problem, d)
        features = np.asarray(fit_rows(problem, features)) if features.size else features
        visible = features[problem.xi > 0].any()
        span = project_model(problem, features).basis if visible else np.empty((problem.size, 0))
    width, rank = features.shape[1], span.shape[1]
    short = f"its {width} columns have rank {rank} on the data"
    return Basis(span, short if rank < width else "it returned no more", raw=features, nested=False)


def takes_rng(function: Function) -> bool:
    return "rng" in inspect.signature(function).parameters


def call(function: Function, *arguments: Any, rng: np.random.Generator) -> Any:
    """Call the user's function, with the generator if it has a parameter named `rng`."""
    return function(*arguments, rng=rng) if takes_rng(function) else function(*arguments)


def reported_in(function: Function, what: str) -> AbstractContextManager[None]:
    return _reported(what, *_definition(function))


def shaped(returned: Any, problem: Problem, d: int) -> Matrix:
    """Return a copy of what the user's code gave, as (n, d) or narrower."""
    if returned is None:
        raise InputError("it returned None. Return the features.")
    if inspect.isgenerator(returned):
        raise InputError("it yields, as a learner does. Give it to sgd, or to survey as --learner.")
    if hasattr(returned, "detach"):  # a PyTorch tensor, which may carry a gradient
        returned = returned.detach().cpu()
    given = dense(sparse_or_numbers(returned, "its result"), "a method")
    features = given[:, None] if given.ndim == 1 else given
    if features.ndim != 2 or len(features) != problem.size or features.shape[1] > d:
        raise InputError(
            f"its result has shape {given.shape}. Return shape ({problem.size}, {d}), with a row "
            "for each state-action pair, or fewer columns."
        )
    # The rank cut follows the precision of floats, so they keep their type.
    return np.array(features, features.dtype if features.dtype.kind == "f" else np.float64)


@cache
def _run_module(module: str, path: str, root: str, source: bytes) -> dict[str, Any]:
    """Run `source` as a module. An import could return what a worker loaded before an edit."""
    _allow_imports(root)
    loader = importlib.machinery.SourceFileLoader(module, path)
    spec = importlib.util.spec_from_file_location(module, path, loader=loader)
    assert spec
    sys.modules[module] = loaded = importlib.util.module_from_spec(spec)
    lines = importlib.util.decode_source(source).splitlines(keepends=True)
    linecache.cache[path] = len(source), None, lines, path  # a worker may not have the file
    exec(compile(source, path, "exec"), vars(loaded))
    return vars(loaded)


def _allow_imports(folder: str) -> None:
    if folder not in sys.path:
        sys.path.append(folder)  # last, so that no file there hides a library


@contextmanager
def _reported(what: str, path: str = "", line: int | None = None) -> Iterator[None]:
    """Raise `MethodError` for any failure, citing its line in the user's file, or else `line`."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == path]
        line = frames[-1].lineno if frames else getattr(error, "lineno", line)  # a SyntaxError
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        cause = f"{kind}{error}".removesuffix(": ")
        raise MethodError(f"{what}: {cause}{_place(path, line)}") from error


def _definition(function: Function) -> tuple[str, int | None]:
    """Return the file and the first line of a function, under any decorator or `partial`."""
    inner = inspect.unwrap(getattr(function, "func", function))
    code = getattr(inner, "__code__", None) or getattr(type(inner).__call__, "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else ("", None)


def _place(path: str, line: int | None) -> str:
    return f"\n  {path}, line {line}: {linecache.getline(path, line).strip()}" if line else ""
