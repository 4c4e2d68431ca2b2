"""Rewrites that change the order in which memory is visited."""
