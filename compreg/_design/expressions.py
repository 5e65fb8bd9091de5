"""Evaluate a factor's code so that new rows are treated as the fitted ones were."""

import ast
import builtins
import re
from collections.abc import Callable, Container, Mapping
from functools import cached_property
from numbers import Number
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from compreg._design.parsing import Piece

Variables = Mapping[str, pd.Series]

_BACKTICKED = re.compile(r"('[^']*'|\"[^\"]*\")|`([^`]*)`")


class Expression:
    """A factor, with the caller's objects that it uses and what it learnt when fitted.

    `memory` holds, by call, the state of a transform such as `scale`, or the number
    that a summary such as `x.mean()` gave. `context` may still be in pickled form.
    """

    def __init__(
        self,
        piece: Piece,
        variables: list[str],
        context: dict[str, Any] | bytes,
        memory: dict[int, Any],
    ) -> None:
        self.piece, self.variables = piece, variables
        self._context, self.memory = context, memory

    @classmethod
    def bind(
        cls, piece: Piece, columns: Container[str], scope: Mapping[str, Any]
    ) -> "Expression":
        """Find each name among the columns, then in the caller's scope.

        A name that is nowhere counts as a variable, for the caller to report.
        """
        if not piece.is_code:
            return cls(piece, [piece.text], {}, {})
        names = _Rewriter(piece.text, columns)
        context, variables = {}, list(names.variables)
        for name, called in names.others.items():
            if name in scope and (callable(scope[name]) or not called):
                context[name] = scope[name]
            elif name not in TRANSFORMS and not hasattr(builtins, name) and not called:
                variables.append(name)
        return cls(piece, variables, context, {})

    def packed_context(self) -> bytes:
        if isinstance(self._context, bytes):
            return self._context
        return cloudpickle.dumps(self._context) if self._context else b""

    @cached_property
    def _compiled(self) -> tuple[Any, dict[str, tuple[str, bool]], dict[str, Any]]:
        names, context = _Rewriter(self.piece.text, self.variables), self._context
        if isinstance(context, bytes):
            context = cloudpickle.loads(context) if context else {}
        return (
            compile(names.tree, "<formula>", "eval"),
            names.slots,
            TRANSFORMS | context,
        )

    def evaluate(self, variables: Variables, learn: bool = False) -> Any:
        if not self.piece.is_code:
            return variables[self.variables[0]]
        code, slots, scope = self._compiled

        def call(
            site: int, function: Callable[..., Any], /, *args: Any, **kw: Any
        ) -> Any:
            if getattr(function, "__is_stateful_transform__", False):
                return function(*args, _state=self.memory.setdefault(site, {}), **kw)
            if site in self.memory and not learn:
                return self.memory[site]
            value = function(*args, **kw)
            if learn and isinstance(value, Number | pd.Timestamp):
                self.memory[site] = value
            return value

        scope = scope | {"__call": call}
        for slot, (name, is_level) in slots.items():
            column = variables[name]
            # Integers would overflow in silence; as levels, they keep their look.
            whole = column.dtype.kind in "iu" and not is_level
            scope[slot] = column.astype(float) if whole else column
        with np.errstate(all="ignore"):
            return eval(code, scope)


class _Rewriter(ast.NodeTransformer):
    """Gives each use of a variable a plain name, and routes calls through a hook."""

    def __init__(self, text: str, columns: Container[str]) -> None:
        self._columns, self._quoted = columns, dict[str, str]()
        self._calls, self._in_levels, self._own = 0, False, set[str]()
        self.slots: dict[str, tuple[str, bool]] = {}
        self.others: dict[str, bool] = {}
        tree = ast.parse(_BACKTICKED.sub(self._unquote, text).strip(), mode="eval")
        self.tree = ast.fix_missing_locations(self.visit(tree))
        self.variables = list(dict.fromkeys(name for name, _ in self.slots.values()))

    def _unquote(self, match: re.Match[str]) -> str:
        if match[1]:
            return match[1]
        self._quoted[name := f"__quoted{len(self._quoted)}"] = match[2]
        return name

    def _variable(self, name: str) -> ast.Name:
        self.slots[slot := f"__variable{len(self.slots)}"] = name, self._in_levels
        return ast.Name(slot, ast.Load())

    def visit_Name(self, node: ast.Name) -> ast.Name:
        if node.id in self._own:
            return node
        if node.id in self._quoted or node.id in self._columns:
            return self._variable(self._quoted.get(node.id, node.id))
        self.others.setdefault(node.id, False)
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name = node.func.id if isinstance(node.func, ast.Name) else None
        if name == "Q" and node.args and isinstance(node.args[0], ast.Constant):
            return self._variable(str(node.args[0].value))
        outer, self._in_levels = self._in_levels, self._in_levels or name == "C"
        # A column may share its name with a function, as carbon does with C.
        if name is None:
            node.func = self.visit(node.func)
        elif name not in self._own:
            self.others[name] = True
        arguments = [self.visit(argument) for argument in node.args]
        keywords = [self.visit(keyword) for keyword in node.keywords]
        self._in_levels, self._calls = outer, self._calls + 1
        if self._own:
            return ast.Call(node.func, arguments, keywords)
        arguments = [ast.Constant(self._calls), node.func, *arguments]
        return ast.Call(ast.Name("__call", ast.Load()), arguments, keywords)

    def _visit_scope(self, node: ast.AST) -> ast.AST:
        """Calls in a lambda or comprehension run once a row, so are not remembered."""
        outer, self._own = self._own, self._own | {""}
        for inner in ast.walk(node):
            if isinstance(inner, ast.arg):
                self._own.add(inner.arg)
            elif isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Store):
                self._own.add(inner.id)
        node, self._own = self.generic_visit(node), outer
        return node

    visit_Lambda = visit_ListComp = visit_GeneratorExp = _visit_scope
