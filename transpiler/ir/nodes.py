"""The IR: frozen, typed and structured, and close enough to C to print directly.

Tuples and array views are gone: each is its scalar and pointer parts. Nothing is weak, and
every conversion is a `Cast`. Expressions have no effects, so their order of evaluation never
matters; `Select`, `logical_and` and `logical_or` evaluate only the operands that they need.

A struct is a whole value that never changes in a variable. A complex number is one too, of `real`
and `imag`: no `Literal`, `Op` or `Cast` takes or gives either. So is a vector, whose members have
one type and can be indexed.

Each node says in its own definition which of its fields are operands, nested blocks and assigned
variables, and each statement what effects it has. `traversal` and the passes go by those, so a new
node is walked and rebuilt at once, and one that leaves them out cannot be defined.
"""

from polykern.transpiler.ir.expressions import *  # noqa: F403
from polykern.transpiler.ir.functions import *  # noqa: F403
from polykern.transpiler.ir.statements import *  # noqa: F403
