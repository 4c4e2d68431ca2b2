"""`@pk.op`: one function that allocates, launches and returns, as an operator of each framework.

- `patterns` takes the arrays out of a call's arguments or results, and puts others in.
- `operators` has the decorator, a call with holes for its arrays, and the rules of `@f.backward`.
- `plain` serves the libraries that trace nothing.
- Each framework has a row in `operators.FRAMEWORKS`, which names a module with a function
  `apply(operator, args, kwargs, arrays)`. That is imported when an operator is first given one of
  the framework's arrays. They are `pytorch`, and for JAX `xla`.
"""
