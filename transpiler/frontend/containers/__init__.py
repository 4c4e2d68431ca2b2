"""Lists, dicts, and the functions of Python's that make sequences."""
