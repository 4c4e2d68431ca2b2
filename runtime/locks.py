"""The lock around all that is slow or shared: importing the compiler, building, loading."""

# Fork hooks run latest first, and ours must run before logging's takes the lock that a
# compiling thread needs to finish its imports.
import logging  # noqa: F401
import os
import threading

COMPILING = threading.RLock()

# A fork waits its turn, so that no child inherits a held lock or a half-imported module.
os.register_at_fork(
    before=COMPILING.acquire, after_in_parent=COMPILING.release, after_in_child=COMPILING.release
)
