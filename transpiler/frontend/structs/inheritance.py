"""`super()`, whose attributes `methods.inherited` finds."""

from __future__ import annotations

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.builtins.rule_table import lowers
from polykern.transpiler.frontend.core import scope
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import Method, Static, Tuple, Value, describe
from polykern.transpiler.frontend.operators import members, sequences


@lowers(super)
def _super(frame: Frame, cls: Value | None = None, instance: Value | None = None, /) -> Value:
    if cls is None or instance is None:
        code, parameters = frame.home.function.__code__, frame.node.parameters
        is_method = "__class__" in code.co_freevars and frame.node.name == code.co_name
        if cls or not (is_method and parameters) or frame.bound:
            raise CompileError(
                "super() with no arguments works only directly in a method",
                hint="write super(TheClass, self)",
            )
        cls, instance = (
            scope.read(frame, n, frame.span) for n in ("__class__", parameters[0].name)
        )
    is_class = isinstance(instance, Static) and isinstance(instance.value, type)
    own = instance if is_class else members.attribute(frame, instance, "__class__")
    order = sequences.all_items(frame, members.attribute(frame, own, "__mro__"), "super()")
    for k, base in enumerate(order):
        if isinstance(base, Static) and isinstance(cls, Static) and base.value is cls.value:
            return Method("super", (instance, Tuple((own, *order[k + 1 :]))))
    raise CompileError(
        f"super(): {describe(instance)} is no instance of {describe(cls)}",
        hint="write super(), in a method",
    )
