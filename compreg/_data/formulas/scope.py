"""Copies of the caller's objects that a formula uses, out of reach of later edits."""

import contextlib
import copy
import sys
import sysconfig
from functools import partial
from types import (
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), "site-packages", "dist-packages")


def is_library(value: Any) -> bool:
    """Whether a module, function or class is installed, and so not the user's own."""
    if isinstance(value, FunctionType):
        name = value.__globals__.get("__name__", "")
    elif isinstance(value, ModuleType | type):
        name = value.__name__ if isinstance(value, ModuleType) else value.__module__
    else:
        kinds = "ufunc", "builtin_function_or_method", "_ArrayFunctionDispatcher"
        is_unbound = isinstance(getattr(value, "__self__", None), ModuleType | None)
        return type(value).__name__ in kinds and is_unbound
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return (
        name in sys.builtin_module_names
        or name.partition(".")[0] == "compreg"
        or (name != "__main__" and any(folder in file for folder in _LIBRARY_FOLDERS))
    )


def words_in(code: CodeType) -> set[str]:
    """The names and texts that some code holds, with those of the code inside it."""
    words = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            words |= words_in(constant)
        else:
            items = constant if isinstance(constant, tuple) else (constant,)
            words.update(item for item in items if isinstance(item, str))
    return words


def frozen(value: Any, seen: dict[int, Any] | None = None) -> Any:
    """A deep copy, in which a function has its own copy of the variables it reads."""
    seen = {} if seen is None else seen
    if id(value) in seen:
        return seen[id(value)]
    if isinstance(value, ModuleType) or is_library(value):
        return value
    if isinstance(value, type):
        return _frozen_class(value, seen)
    if isinstance(value, MethodType) and not is_library(value.__func__):
        return MethodType(frozen(value.__func__, seen), frozen(value.__self__, seen))
    if isinstance(value, FunctionType):
        return _frozen_function(value, seen)
    if isinstance(value, partial):
        keywords = {key: frozen(v, seen) for key, v in value.keywords.items()}
        arguments = (frozen(v, seen) for v in value.args)
        return partial(frozen(value.func, seen), *arguments, **keywords)
    try:
        seen[id(value)] = duplicate = copy.deepcopy(value)
    except Exception:
        # An open file or a connection cannot be copied, and holds no numbers.
        return value
    if not is_library(type(value)):
        with contextlib.suppress(TypeError, AttributeError):
            duplicate.__class__ = frozen(type(value), seen)
    # deepcopy shares functions, such as the one inside np.vectorize.
    inside = duplicate if isinstance(duplicate, dict) else None
    for key, item in (inside or getattr(duplicate, "__dict__", {})).items():
        if isinstance(item, FunctionType):
            (inside or vars(duplicate))[key] = frozen(item, seen)
    return duplicate


def _frozen_class(kind: type, seen: dict[int, Any]) -> type:
    """A subclass with its own copy of the user's attributes and methods."""
    # The module's name goes into saved files, which must name nothing private.
    namespace = {"__slots__": (), "__module__": "compreg"}
    try:
        seen[id(kind)] = twin = type(kind.__name__, (kind,), namespace)
    except TypeError:
        return kind
    for base in (base for base in kind.__mro__[::-1] if not is_library(base)):
        for name, item in vars(base).items():
            if isinstance(item, staticmethod | classmethod):
                setattr(twin, name, type(item)(frozen(item.__func__, seen)))
            elif name == "__call__" or not name.startswith("__"):
                is_slot = isinstance(item, MemberDescriptorType)
                setattr(twin, name, item if is_slot else frozen(item, seen))
    return twin


def _frozen_function(function: FunctionType, seen: dict[int, Any]) -> FunctionType:
    """A function's copy, with its own globals, closure, defaults and attributes."""
    words, old_cells = words_in(function.__code__), function.__closure__ or ()
    names = {key: function.__globals__.get(key) for key in ("__name__", "__package__")}
    cells = tuple(CellType() for _ in old_cells)
    seen[id(function)] = twin = FunctionType(
        function.__code__, names, function.__name__, None, cells
    )

    def own(value: Any) -> Any:
        if isinstance(value, ModuleType) and not is_library(value):
            used = words & vars(value).keys()
            return SimpleNamespace(**{w: frozen(vars(value)[w], seen) for w in used})
        return frozen(value, seen)

    for name in words & function.__globals__.keys():
        names[name] = own(function.__globals__[name])
    free = function.__code__.co_freevars
    for name, cell, old in zip(free, cells, old_cells, strict=True):
        if old != CellType():
            value = old.cell_contents
            # super() must start from the class that the method was written in.
            cell.cell_contents = value if name == "__class__" else own(value)
    twin.__defaults__ = tuple(map(own, function.__defaults__ or ()))
    keywords = function.__kwdefaults__ or {}
    twin.__kwdefaults__ = {key: own(value) for key, value in keywords.items()}
    vars(twin).update({key: own(value) for key, value in vars(function).items()})
    return twin
