"""A `Frozen` class behaves as a frozen dataclass does."""

import dataclasses
import pickle

import pytest

from polykern.transpiler.frozen import Frozen


class Point(Frozen):
    x: int
    y: int = dataclasses.field(default=0, repr=False)


class Other(Point):
    pass


class Unique(Point, eq=False):
    pass


def test_it_is_known_by_its_class_and_its_fields():
    assert len({Point(1), Point(1, 0), Point(1, 2), Other(1), Unique(1), Unique(1)}) == 5
    assert pickle.loads(pickle.dumps(Point(1, 2))) == dataclasses.replace(Point(1), y=2)
    assert repr(Point(1, 2)) == "Point(x=1)"


@pytest.mark.parametrize("name", ["x", "y", "z"])
def test_it_cannot_change(name):
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(Point(1), name, 2)
    with pytest.raises(dataclasses.FrozenInstanceError):
        delattr(Point(1), name)
