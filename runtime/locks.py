"""The lock around all that is slow or shared: importing the compiler, building, loading."""

# Fork hooks run latest first. Ours must run before those of the two modules imported for
# nothing else, which take locks that a compiling thread needs in order to finish.
import logging  # noqa: F401
import os
import threading

import polykern.transpiler.source.texts  # noqa: F401

COMPILING = threading.RLock()

# A fork waits its turn, so that no child inherits a held lock or a half-imported module.
os.register_at_fork(
    before=COMPILING.acquire, after_in_parent=COMPILING.release, after_in_child=COMPILING.release
)
