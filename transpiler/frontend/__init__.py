"""Syntax to typed IR, by partial evaluation. `kernel.lower_kernel` is the way in.

The front end is an interpreter of Python that computes whatever is known while compiling, and
emits IR for the rest. Evaluating `x[i, :] if N > 4 else y` decides the test, never looks at `y`,
and gives a view whose rank is known and whose address is an IR expression. So functions, dtypes,
tuples and views cost nothing at run time, and none of them reaches the IR.

To read it, start with `core.values` (what an expression gives), then `core.numbers` (weak
numbers), `core.kinds` (the types of values), `core.variables` (webs) and `bodies` (the loop that
settles types). `operators` and `builtins` hold the rule for each operator and function. What it
knows of a target is in `transpiler.profile`.
"""
