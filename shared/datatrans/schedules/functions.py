"""Finding a Python function again, in another process."""

import importlib
import inspect
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from datatrans.errors import UsageError
from datatrans.redaction import describe_error


class Function(NamedTuple):
    path: str
    """module:name"""
    folder: str | None
    """Where its top module was found, for workers that do not have it installed."""


def import_module(name: str, folder: str | None = None) -> ModuleType:
    if folder and folder not in sys.path:
        # Last, so that a user's queue.py cannot take the place of the standard library's.
        sys.path.append(folder)
    top = name.partition(".")[0]
    try:
        importlib.invalidate_caches()
        module = importlib.import_module(name)
    except (Exception, SystemExit) as error:
        is_absent = isinstance(error, ModuleNotFoundError) and error.name in (name, top)
        remedy = f" Install it, or put it in {folder}." if is_absent and folder else ""
        raise UsageError(f"Cannot import {name}: {describe_error(error).rstrip('.')}.{remedy}") from error
    meant = PathFinder.find_spec(top, [folder]) if folder else None
    found = getattr(sys.modules[top], "__file__", None)
    if meant and meant.origin and not (found and Path(found).samefile(meant.origin)):
        raise UsageError(f"{meant.origin} is hidden by another module {top} ({found}). Rename one of them.")
    return module


def load_function(function: Function) -> Callable[[], object]:
    module, colon, name = function.path.partition(":")
    if not colon:
        raise UsageError(f"{function.path!r} is not of the form module:function.")
    found: object = import_module(module, function.folder)
    for part in name.split("."):
        found = getattr(found, part, None)
    if not callable(found):
        raise UsageError(f"The module {module} has no function {name}.")
    return found


def locate_function(given: object) -> Function:
    """Check that a worker could import and call it. Takes a function, or its `module:name`."""
    if isinstance(given, str):
        given = Function(given.strip(), None)
    if isinstance(given, Function):
        function, path = load_function(given), given.path
    elif callable(given) and hasattr(given, "__qualname__"):
        function, path = given, f"{given.__module__}:{given.__qualname__}"
    else:
        raise UsageError("Give a function, or its path in the form module:function.")
    is_bound = inspect.ismethod(function) and not inspect.isclass(function.__self__)
    if path.startswith("__main__:") or "<" in path or (is_bound and function is given):
        raise UsageError(f"Workers cannot import {path}. Move it to the top level of a module of its own.")
    try:
        inspect.signature(function).bind()
    except TypeError:
        raise UsageError(f"{path} is called without arguments. Give each of them a default.") from None
    except ValueError:
        pass  # A built-in function may not tell its signature.
    top = sys.modules.get(path.partition(":")[0].partition(".")[0])
    home = next(iter(getattr(top, "__path__", ())), None) or getattr(top, "__file__", None)
    return Function(path, home and str(Path(home).absolute().parent))
