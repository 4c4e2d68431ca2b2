"""Write a GPU kernel once, in plain Python."""
