"""The `sim` device: an interpreter that checks each thing that a kernel does.

It runs the front end's IR, before the passes and the targets, so it is an oracle for both. Many
work-items take each step together, as the elements of NumPy arrays.

Start at `program`, which cuts a launch into batches for `interpreter`. Each access goes through
`memory`, which asks `races` whether anything orders it against the earlier ones.
"""
