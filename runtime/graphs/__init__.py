"""`pk.capture`, which records work (`recording.py`), and the graph that replays it.

`graph.py` joins neighbouring steps into batches: `in_launcher.py` makes those of `cpu`, and
`on_queue.py` those of a GPU. A step that fits no batch runs by itself, as it would have at first.
"""
