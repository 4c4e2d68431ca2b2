"""Arithmetic on sizes."""


def round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit
