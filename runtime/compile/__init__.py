"""From a specialisation to a loaded program, through the caches in memory and on disk."""
