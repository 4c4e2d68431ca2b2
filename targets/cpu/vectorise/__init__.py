"""The vectoriser: it turns a loop whose rounds are independent into explicit vector C.

Its rounds are *lanes*, and are taken a *pack* at a time. A pack is one or more *units* of `LANES`
lanes, which the C preprocessor sets to what a register of the processor holds of 32 bits.

`shapes` says how each value varies between lanes, and `statements` rewrites a block by that, with
`arithmetic` and `memory` for its expressions. What has no vector form runs `lane_by_lane`.
"""
