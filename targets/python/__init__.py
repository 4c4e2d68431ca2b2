"""The normalised kernel as Python, for reading."""
