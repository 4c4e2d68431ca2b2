"""What the algorithms assume of a GPU when they choose their sizes."""

WIDEST_ACCESS = 16  # bytes that a work-item loads or stores at once


def floor_power(n: int) -> int:
    """The greatest power of two that is at most n, and at least 1."""
    return 1 << max(n.bit_length() - 1, 0)
