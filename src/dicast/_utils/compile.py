"""The one place that says how inner loops are compiled and cached.

Numba checks its disk cache against the function's own file only, so a change to a callee or a
constant in another file would leave stale machine code. Each module therefore caches in a folder
named after its own source and that of every dicast module it imports, directly or not.
"""

import hashlib
import inspect
import re
import threading
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import overload

from dicast._utils.cache import announce_compiling, cache_root

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).resolve().parents[1]
_IMPORT = re.compile(r"^from dicast([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
# No fastmath: it would break the tests for infinities. NumPy's error model drops the check
# before each division, which is what lets loops vectorise.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_CALLEE = {"error_model": "numpy", "no_cfunc_wrapper": True, "no_cpython_wrapper": True}
_decorating = threading.RLock()


def compiled(function: Function) -> Function:
    """Compile a loop that Python calls. It frees the GIL and is cached on disk."""
    return _cached_in(source_digest(Path(function.__code__.co_filename)), function)


def _cached_in(folder: str, function: Function) -> Function:
    root = cache_root()
    if root is None:
        return cast(Function, numba.njit(**_OPTIONS)(function))
    # Numba reads the folder while it decorates, so other users of Numba keep their own.
    with _decorating:
        theirs = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(root / folder)
        try:
            return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
        finally:
            numba.config.CACHE_DIR = theirs


def inner(function: Function) -> Function:
    """Compile a helper that only compiled code calls, and that makes and returns no array.

    Without an allocator Numba leaves out the reference counting of every array in a named tuple,
    which otherwise costs more than these helpers' own work. A returned array would be freed twice.
    """
    options = {"_nrt": False, "no_cpython_wrapper": True, "forceinline": True, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))


def portable(function: Function) -> Function:
    """Leave `function` as plain Python, and let compiled code call it too."""
    overload(function, jit_options=_CALLEE, strict=False)(lambda *types: function)
    return function


def with_loops(loops: Callable[..., Any]) -> Callable[[Function], Function]:
    """Have compiled code run `loops` in place of a NumPy function that is slow to compile.

    The loops may add in any order, which lets sums vectorise. Infinities keep their meaning.
    """

    def register(function: Function) -> Function:
        options = {"fastmath": {"reassoc", "contract"}, **_CALLEE}
        overload(function, jit_options=options, strict=False)(lambda *types: loops)
        return function

    return register


def dispatched(function: Function) -> Function:
    """For a function that calls its first argument's method of the same name.

    In compiled code that argument is a named tuple, whose method is compiled when first needed.
    """

    def method(*types: Any) -> Any:
        return getattr(types[0].instance_class, function.__name__)

    overload(function, jit_options=_CALLEE, strict=False)(method)
    return function


def compiled_for(function: Function, *owners: object) -> Function:
    """`function` compiled for `owners`, whose methods it reaches through `dispatched` functions.

    It stays plain Python unless each owner is a named tuple, and so is each object within them.
    """
    classes = tuple(kind for owner in owners for kind in _classes(owner))
    if not all(issubclass(kind, tuple) for kind in classes):
        return function
    with _decorating:
        return cast(Function, _specialised(function, classes))


def _classes(owner: object) -> Iterator[type]:
    yield type(owner)
    for field in owner if isinstance(owner, tuple) else ():
        if hasattr(field, "_fields") or hasattr(field, "__dict__"):
            yield from _classes(field)


@cache
def _specialised(function: Callable[..., Any], classes: tuple[type, ...]) -> Callable[..., Any]:
    # The owners' files are part of the key, though the function's own does not import them.
    parts: list[Any] = [function, *classes]
    key = [part.__qualname__ + source_digest(Path(inspect.getfile(part))) for part in parts]
    return _cached_in(hashlib.sha256("".join(key).encode()).hexdigest()[:16], function)


def source_digest(path: Path, package: Path = _PACKAGE) -> str:
    """A hash of the file at `path` and of all that it imports from `package`."""
    sources: dict[str, str] = {}
    pending = [str(path)]
    while pending:
        if (file := pending.pop()) not in sources and Path(file).is_file():
            sources[file] = Path(file).read_text(encoding="utf-8")
            pending += _imported(sources[file], package)
    return hashlib.sha256("\0".join(sources.values()).encode()).hexdigest()[:16]


@cache
def _imported(source: str, package: Path) -> list[str]:
    files = []
    for module, names in _IMPORT.findall(source):
        target = package.joinpath(*module.split("."))
        files += [
            target.with_suffix(".py"),
            *(target / f"{x}.py" for x in re.findall(r"\w+", names)),
        ]
    return [str(file) for file in files if file.is_file()]


class _CompileListener(event.Listener):  # type: ignore[misc]
    def on_start(self, _: object) -> None:
        announce_compiling()

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _CompileListener())
