"""What operators, attributes and subscripts do to numbers, arrays and tuples."""
