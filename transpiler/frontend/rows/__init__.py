"""Arrays in memory as operands and targets, and specialising a kernel on their lengths."""
