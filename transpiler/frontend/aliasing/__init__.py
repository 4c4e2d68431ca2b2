"""Python's sharing of mutable objects, for values that each variable keeps a copy of.

After `b = a`, both names hold one array. The emitted text still has two variables, and nobody can
tell unless one is changed and the other is then read. So lowering only notes `events`: which
*holder* is bound to which, changed, or read. Once the types have settled, `flow` follows those
through the body, and finds each read of a copy that has missed a change.

`holders` then mends what it can, for the next pass. A name that is assigned once becomes a
*reference*, which reads and writes its source's variable. A helper hands a parameter that it has
changed back to its caller. Any other such read is an error, as is each one of `lists`.
"""
