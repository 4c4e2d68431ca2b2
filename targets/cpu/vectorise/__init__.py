"""Rewrites that let the C compiler turn a loop over work-items into vector instructions.

Start at `rows`, which applies most of the others to one such loop. They rest on two analyses:
`variance` says what differs between lanes, and `lane_formulas` what follows cheaply from one.
"""
