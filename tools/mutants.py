"""Lists the small wrong edits that `mutate.py` tries, one at a time."""

import ast
import copy
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_PAIRS = [
    (ast.Eq, ast.NotEq),
    (ast.Is, ast.IsNot),
    (ast.In, ast.NotIn),
    (ast.Lt, ast.LtE),
    (ast.Gt, ast.GtE),
    (ast.And, ast.Or),
    (ast.Add, ast.Sub),
    (ast.Mult, ast.Div),
    (ast.BitAnd, ast.BitOr),
    ("min", "max"),
    ("any", "all"),
]
SWAPS = dict(_PAIRS) | {b: a for a, b in _PAIRS} | {ast.FloorDiv: ast.Mult, ast.Pow: ast.Mult}


class Mutant(NamedTuple):
    path: Path
    operator: str
    node: ast.AST
    replacement: ast.AST
    parents: tuple[ast.AST, ...]
    """From the module down to the node's own parent."""

    def __str__(self) -> str:
        old, new = (ast.unparse(node).partition("\n")[0] for node in (self.node, self.replacement))
        return f"{self.path}:{self.node.lineno}: {old:.90}  ->  {new:.90}"

    @property
    def function(self) -> str | None:
        """The qualified name of the outermost function whose body holds it, if any."""
        if "super()" in ast.unparse(self.node):  # Its code may not fit the old closure.
            return None
        names = []
        for parent, child in zip(self.parents, (*self.parents[1:], self.node), strict=True):
            if isinstance(parent, ast.ClassDef | ast.FunctionDef):
                names.append(parent.name)
            if isinstance(parent, ast.FunctionDef):
                # A cache may have been filled on import, by the function as it was.
                cached = any("cache" in ast.unparse(each) for each in parent.decorator_list)
                return ".".join(names) if child in parent.body and not cached else None
        return None

    @property
    def lines(self) -> range:
        """Those of its statement. A test that runs none of them cannot notice it."""
        statement = [n for n in (*self.parents, self.node) if isinstance(n, ast.stmt)][-1]
        return range(statement.lineno, statement.end_lineno + 1)

    def compile(self, *, whole):
        """The edited module, or only its edited definition. This changes the tree: fork first."""
        parent = self.parents[-1]
        ast.copy_location(self.replacement, self.node)
        for field, value in ast.iter_fields(parent):
            if value is self.node:
                setattr(parent, field, self.replacement)
            elif isinstance(value, list) and self.node in value:
                value[value.index(self.node)] = self.replacement
        module = self.parents[0] if whole else ast.Module([self.parents[1]], type_ignores=[])
        return compile(module, str(self.path.resolve()), "exec")


def mutants(path: Path) -> Iterator[Mutant]:
    for node, parents in _walk(ast.parse(path.read_text()), ()):
        for operator, replacement in _edits(node):
            yield Mutant(path, operator, node, replacement, parents)


def _walk(node, parents):
    """Every node, except in annotations, assertions, docstrings and the arguments of errors."""
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    if is_docstring or isinstance(node, ast.Assert):
        return
    yield node, parents
    if isinstance(node, ast.Raise):
        return
    for field, value in ast.iter_fields(node):
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST) and field not in ("annotation", "returns"):
                yield from _walk(child, (*parents, node))


def _with(node, **fields):
    edited = copy.copy(node)
    vars(edited).update(fields)
    return edited


def _edits(node):
    match node:
        case ast.Compare(ops=ops):
            for n, op in enumerate(ops):
                yield "comparison", _with(node, ops=[*ops[:n], SWAPS[type(op)](), *ops[n + 1 :]])
        case ast.BoolOp(op=op):
            yield "logic", _with(node, op=SWAPS[type(op)]())
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            yield "logic", copy.copy(operand)
        case ast.BinOp(op=op) | ast.AugAssign(op=op) if type(op) in SWAPS:
            yield "arithmetic", _with(node, op=SWAPS[type(op)]())
        case ast.Name(id=name) if name in SWAPS:
            yield "arithmetic", _with(node, id=SWAPS[name])
        case ast.Constant(value=bool(value)):
            yield "constant", ast.Constant(not value)
        case ast.Constant(value=int(value) | float(value)):
            yield "constant", ast.Constant(value + 1)
        case ast.Constant(value=str(value)) if " " not in value:  # With a space, it is wording.
            yield "constant", ast.Constant(value + "X")
        case ast.Constant(value=bytes(value)):
            yield "constant", ast.Constant(value + b"X")
        case ast.Call(keywords=keywords):
            for dropped in keywords:
                yield "argument", _with(node, keywords=[k for k in keywords if k is not dropped])
        case ast.Expr() | ast.Raise() | ast.Continue() | ast.Break():
            yield "statement", ast.Pass()
        case ast.Assign(targets=[ast.Subscript() | ast.Attribute()]):
            yield "statement", ast.Pass()
        case ast.If(test=test) | ast.IfExp(test=test):
            for constant in (True, False):
                yield "branch", _with(node, test=ast.copy_location(ast.Constant(constant), test))
