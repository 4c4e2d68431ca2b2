"""Finding a function's text, proving that it is what Python compiled, and parsing it."""
