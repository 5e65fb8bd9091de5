"""The Python in a factor: which names are variables, and which are the caller's."""

import ast
import builtins
import re
from collections.abc import Callable, Container, Mapping
from types import CodeType, FunctionType
from typing import Any

import numpy as np
import pandas as pd

from compreg._data.formulas.libraries import TRANSFORMS, notes_on
from compreg._data.formulas.scope import frozen, is_library, words_in

_BACKTICKED = re.compile(r"('[^']*'|\"[^\"]*\")|`([^`]*)`")
_HANDLES_MISSING = {
    *("fillna", "ffill", "bfill", "interpolate", "combine_first", "nan_to_num"),
    *("isna", "notna", "isnull", "notnull", "isnan", "fmax", "fmin", "replace"),
}
_ARITHMETIC = (
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.Constant, ast.Name, ast.Call),
    *(ast.keyword, ast.operator, ast.unaryop, ast.cmpop, ast.expr_context),
)


def parse_code(text: str) -> tuple[ast.expr, ast.Call | None]:
    """Parse a factor's code into the tree of its values, and the rest of any C(...).

    The second is the call of C without its first argument, or None. A name in backticks
    or in Q("...") becomes a node of that very name.
    """
    quoted: dict[str, str] = {}

    def unquote(match: re.Match[str]) -> str:
        if match[1]:
            return match[1]
        quoted[name := f"__quoted{len(quoted)}"] = match[2]
        return name

    class Quotes(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.Name:
            return ast.Name(quoted.get(node.id, node.id), node.ctx)

        def visit_Call(self, node: ast.Call) -> ast.AST:
            if _calls(node, "Q") and isinstance(node.args[0], ast.Constant):
                return ast.Name(str(node.args[0].value), ast.Load())
            return self.generic_visit(node)

    source = _BACKTICKED.sub(unquote, text).strip()
    tree = Quotes().visit(ast.parse(source, mode="eval").body)
    if _calls(tree, "C"):
        return tree.args[0], ast.Call(tree.func, tree.args[1:], tree.keywords)
    return tree, None


def _calls(node: ast.AST, name: str) -> bool:
    """Whether a node calls the function of this name, with some arguments."""
    function = getattr(node, "func", None)
    return getattr(function, "id", None) == name and bool(getattr(node, "args", None))


def _local_names(tree: ast.AST) -> set[str]:
    """The names that lambdas and comprehensions bind."""
    return {
        node.arg if isinstance(node, ast.arg) else node.id
        for node in ast.walk(tree)
        if isinstance(node, ast.arg)
        or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    }


def compiled(tree: ast.expr) -> CodeType:
    return compile(ast.fix_missing_locations(ast.Expression(tree)), "<formula>", "eval")


def run(tree: ast.expr, names: dict[str, Any]) -> Any:
    """Evaluate a tree among these names and formulaic's transforms."""
    return eval(compiled(tree), TRANSFORMS | names)


class Names:
    """Sorts the names in a factor's code into `variables` and a `context`.

    Whatever the code takes from the caller alone, such as ``d["z"].mean()``, is worked
    out now, so that only its value is kept. If that has a value for each row of the
    data, it is a variable too, and stands in `outside`. A name that is nowhere counts
    as a variable, for the caller to report.
    """

    def __init__(
        self,
        tree: ast.expr,
        columns: Container[str],
        scope: Mapping[str, Any],
        index: pd.Index,
    ) -> None:
        self._columns, self._scope, self._index = columns, scope, index
        self._local = _local_names(tree)
        self.variables: list[str] = []
        self.outside: dict[str, Any] = {}
        self.context: dict[str, Any] = {}
        self._visit(tree, False)

    def _is_from_caller(self, node: ast.Name, called: bool) -> bool:
        # A column may share its name with a function, as carbon does with C.
        if node.id in self._local or node.id not in self._scope:
            return False
        value = self._scope[node.id]
        return callable(value) if called else node.id not in self._columns

    def _is_column(self, value: Any, is_name: bool) -> bool:
        if not isinstance(value, np.ndarray | pd.Series | pd.Index | pd.Categorical):
            return False
        aligned = is_name or getattr(value, "index", self._index).equals(self._index)
        return value.shape == self._index.shape and aligned

    def _visit(self, node: ast.AST, called: bool) -> None:
        if isinstance(node, ast.expr) and self._work_out(node, called):
            return
        if not isinstance(node, ast.Name):
            for child in ast.iter_child_nodes(node):
                self._visit(child, child is getattr(node, "func", None))
        elif self._is_from_caller(node, called):
            self.context[node.id] = self._scope[node.id]
        elif not called and node.id not in self._local:
            is_builtin = node.id in TRANSFORMS or hasattr(builtins, node.id)
            if node.id in self._columns or not is_builtin:
                self._add_variable(node.id)

    def _add_variable(self, name: str) -> None:
        if name not in self.variables:
            self.variables.append(name)

    def _work_out(self, node: ast.expr, called: bool) -> bool:
        """Evaluate a node if it uses only the caller's objects, and say if it did."""
        functions = {id(n.func) for n in ast.walk(node) if isinstance(n, ast.Call)}
        functions |= {id(node)} if called else set()
        found, inner = {}, _local_names(node)
        for name in ast.walk(node):
            if not isinstance(name, ast.Name) or name.id in inner:
                continue
            if self._is_from_caller(name, id(name) in functions):
                found[name.id] = self._scope[name.id]
            elif name.id in self._local or (
                name.id in self._columns and id(name) not in functions
            ):
                return False
        if all(map(is_library, found.values())):
            return False
        try:
            value = run(node, found)
        except Exception:
            return False  # It fails again, and is explained, when the factor is read.
        text, is_name = ast.unparse(node), isinstance(node, ast.Name)
        is_lookup = is_name or isinstance(node, ast.Attribute | ast.Subscript)
        if self._is_column(value, is_name):
            if is_lookup:
                self._add_variable(text)
                self.outside[text] = value
            return is_lookup
        if isinstance(node, ast.Call) and notes_on(value) is not None:
            return False
        self.context[text] = frozen(value)
        return True


class Rewritten(ast.NodeTransformer):
    """A factor's code with plain names for its variables and its context.

    Each call goes through ``__call(site, function, ...)``, where `site` numbers it.
    `slots` maps each new name to the old one, and whether that is a variable.
    `data_sites` are the calls that involve a variable, and `lenient` the variables
    whose missing values the code deals with. The code `is_arithmetic` if all but its
    calls is sure to work row by row.
    """

    def __init__(
        self, tree: ast.expr, variables: Container[str], context: Mapping[str, Any]
    ) -> None:
        self._variables, self._context = variables, context
        self._local, self._depth, self._calls = _local_names(tree), 0, 0
        self._seen: list[str] = []
        self.slots: dict[str, tuple[str, bool]] = {}
        self.data_sites: set[int] = set()
        self.lenient: set[str] = set()
        self.is_arithmetic = True
        self.tree = self.visit(tree)

    def _slot(self, text: str, is_variable: bool) -> ast.Name:
        self.slots[slot := f"__slot{len(self.slots)}"] = text, is_variable
        if is_variable:
            self._seen.append(text)
        return ast.Name(slot, ast.Load())

    def visit(self, node: ast.AST, called: bool = False) -> Any:
        if isinstance(node, ast.expr) and not isinstance(node, ast.Constant):
            text = ast.unparse(node)
            if text in self._variables and not called and text not in self._local:
                return self._slot(text, True)
            if text in self._context and text not in self._local:
                self.is_arithmetic &= called or np.isscalar(self._context[text])
                return self._slot(text, False)
        if not called and not isinstance(node, _ARITHMETIC):
            self.is_arithmetic = False
        self.is_arithmetic &= not isinstance(node, ast.MatMult)
        if called and isinstance(node, ast.Attribute):
            # The function is vetted when it is called; its owner may be a module.
            is_module = getattr(node.value, "id", "") in ("np", "pd")
            owner = self.visit(node.value, called=is_module)
            return ast.Attribute(owner, node.attr, ast.Load())
        return super().visit(node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        first, words = len(self._seen), self._words_of(node.func)
        function = self.visit(node.func, called=True)
        arguments = [self.visit(argument) for argument in node.args]
        keywords = [self.visit(keyword) for keyword in node.keywords]
        self._calls += 1
        if self._seen[first:]:
            self.data_sites.add(self._calls)
        if words & _HANDLES_MISSING:
            self.lenient.update(self._seen[first:])
        if self._depth:
            return ast.Call(function, arguments, keywords)
        arguments = [ast.Constant(self._calls), function, *arguments]
        return ast.Call(ast.Name("__call", ast.Load()), arguments, keywords)

    def _words_of(self, function: ast.expr) -> set[str]:
        own = self._context.get(ast.unparse(function))
        if isinstance(own, FunctionType) and not is_library(own):
            return words_in(own.__code__)
        return {getattr(function, "attr", None) or getattr(function, "id", "")}

    def _visit_scope(self, node: ast.AST) -> ast.AST:
        """Calls in a lambda or comprehension run once a row, so are not remembered."""
        self._depth += 1
        node = self.generic_visit(node)
        self._depth -= 1
        return node

    visit_Lambda: Callable[..., Any] = _visit_scope
    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _visit_scope
