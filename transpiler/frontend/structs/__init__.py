"""Named tuples and NumPy's records: their values, classes and methods."""
