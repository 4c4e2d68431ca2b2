"""Random numbers, the same in a kernel on any device and in plain Python."""

from polykern import _pickles
from polykern._arrays.creation import rand, randn
from polykern.transpiler.library.generators import Generator
from polykern.transpiler.library.philox import bits, normal, uniform

__all__ = ["Generator", "bits", "normal", "rand", "randn", "uniform"]

_pickles.publish(__name__, globals().items())
