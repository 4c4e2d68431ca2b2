"""From a call's arguments to a launch, and the fast path that repeats it."""
