"""A back end that uses only what polykern makes public."""
