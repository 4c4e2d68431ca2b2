"""A contender's side of the conversation with `processes.py`."""

import json
import os
import sys
import time
import traceback
from collections.abc import Callable

REPEATS = 10
TURN_SECONDS = 0.15  # after which a slow contender does not repeat


def timed(function, arrays, calls: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        function(*arrays)
    return (time.perf_counter() - start) / calls


def least_time(function, arrays, calls: int) -> float:
    times = []
    while len(times) < REPEATS and sum(times) * calls < TURN_SECONDS:
        times.append(timed(function, arrays, calls))
    return min(times)


def serve(answer: Callable[..., float | None]) -> None:
    """Replies to the words of each line with JSON: a figure, null for none, or what went wrong."""
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # some peers print a greeting
    for words in map(str.split, sys.stdin):
        try:
            reply = answer(*words)
        except Exception as error:
            reply = "".join(traceback.format_exception_only(error)).strip()
        print(json.dumps(reply), file=replies, flush=True)
