"""What drivers do not offer: copies between strided views, and fills."""

from polykern.runtime.kernel import kernel
from polykern.transpiler.language import global_id


@kernel
def copy_elements(target, source):  # type: ignore[no-untyped-def]
    index = global_id()
    target[index] = source[index]


@kernel
def clear(target):  # type: ignore[no-untyped-def]
    target[global_id()] = 0
