"""The generator of random kernels. `writer.py` is its entrance, and `styles.py` its settings."""
