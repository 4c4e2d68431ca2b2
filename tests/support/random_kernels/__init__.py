"""The generator of random kernels. `kernels.py` is its entrance, and `styles.py` its settings."""
