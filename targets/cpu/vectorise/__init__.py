"""Rewrites that let the C compiler turn a loop over work-items into vector instructions."""
