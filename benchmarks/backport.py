"""Rewrites the Python 3.14 that this project uses as Python 3.12."""

import ast
import builtins

TARGET_VERSION = (3, 12)
_SET_VARIABLE = ast.parse(
    """
@__import__("contextlib").contextmanager
def _set_context_variable(variable, value):
    token = variable.set(value)
    try:
        yield token
    finally:
        variable.reset(token)
"""
).body[0]


def _get_bound_names(statement):
    """Returns the names that a top-level statement binds unconditionally."""
    match statement:
        case ast.Import(names) | ast.ImportFrom(names=names):
            return {(alias.asname or alias.name).partition(".")[0] for alias in names}
        case ast.FunctionDef(name) | ast.ClassDef(name) | ast.TypeAlias(ast.Name(name)):
            return {name}
        case ast.Assign(targets):
            return set().union(*map(_find_names, targets))
    return set()


def _find_names(node):
    return {child.id for child in ast.walk(node) if isinstance(child, ast.Name)}


class _Backporter(ast.NodeTransformer):
    def __init__(self):
        self._bound_names, self._sets_variables = set(dir(builtins)), False

    def _quote_forward_reference(self, annotation):
        # Quoting every annotation would hide `NotRequired` from `TypedDict`.
        if annotation is None or _find_names(annotation) <= self._bound_names:
            return annotation
        return ast.Constant(ast.unparse(annotation))

    def visit_Module(self, node):
        node.body = [s for s in node.body if getattr(s, "module", None) != "annotationlib"]
        for statement in node.body:
            self.visit(statement)
            self._bound_names |= _get_bound_names(statement)
        if self._sets_variables:
            node.body.insert(1 if ast.get_docstring(node) else 0, _SET_VARIABLE)
        return node

    def visit_arg(self, node):
        node.annotation = self._quote_forward_reference(node.annotation)
        return self.generic_visit(node)

    visit_AnnAssign = visit_arg

    def visit_FunctionDef(self, node):
        node.returns = self._quote_forward_reference(node.returns)
        return self.generic_visit(node)

    def visit_withitem(self, node):
        match node.context_expr:
            case ast.Call(ast.Attribute(variable, "set"), [value]):
                node.context_expr = ast.Call(ast.Name(_SET_VARIABLE.name), [variable, value])
                self._sets_variables = True
        return self.generic_visit(node)

    def visit_Call(self, node):
        node.keywords = [k for k in node.keywords if ast.unparse(k.value) != "Format.STRING"]
        if ast.unparse(node.func) in ("map", "batched", "itertools.batched"):
            node.keywords = [keyword for keyword in node.keywords if keyword.arg != "strict"]
        return self.generic_visit(node)


def backport_source(source, filename):
    """Returns `source` for `TARGET_VERSION`, without its comments.

    Forward references are quoted, `except A, B` gets parentheses, `with variable.set(value)` uses
    a helper, `inspect` gets no annotation format, and `map` and `batched` lose `strict`.

    Raises:
        SyntaxError: `source` uses other syntax that the target lacks.
    """
    backported = ast.unparse(_Backporter().visit(ast.parse(source, filename)))
    ast.parse(backported, filename, feature_version=TARGET_VERSION)
    return f"{backported}\n"
