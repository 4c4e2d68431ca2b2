"""Functions that are applied at each index: ufuncs, `pk.map` and `@pk.fuse`."""

from typing import TYPE_CHECKING

from polykern import _pickles

if not TYPE_CHECKING:
    __getattr__ = _pickles.moved_from(__name__)
