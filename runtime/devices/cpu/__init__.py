"""The cpu device: the system's C compiler, and a launcher with a pool of threads."""
