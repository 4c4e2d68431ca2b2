"""The functions that the named reductions are made of."""


def same(x):
    return x


def either(condition, a, b):
    """Its type is the join of two values' types."""
    return a if condition else b


def precedes(a, b):
    """NumPy's order, in which complex numbers go by their real parts first."""
    if isinstance(a, complex):
        return (a.real, a.imag) < (b.real, b.imag)
    return a < b


def earliest(a, b, a_wins, b_wins):
    """Of two values with their positions, a NaN, or else the winner; of equals, the first."""
    a_nan, b_nan = a[0] != a[0], b[0] != b[0]
    a_wins = (a_wins | a_nan) & ~b_nan
    b_wins = (b_wins | b_nan) & ~a_nan
    take_a = a_wins | (~b_wins & (a[1] < b[1]))
    return (a[0] if take_a else b[0]), (a[1] if take_a else b[1])


def first_least(a, b):
    return earliest(a, b, precedes(a[0], b[0]), precedes(b[0], a[0]))


def first_greatest(a, b):
    return earliest(a, b, precedes(b[0], a[0]), precedes(a[0], b[0]))


def value_of(pair):
    return pair[0]


def position_of(pair):
    return pair[1]


def dividing_by(count):
    def average(total):
        return total / count

    return average
