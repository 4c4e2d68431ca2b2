"""Runs NVRTC's own PTX on the emulators' engine, by translating it to C.

`parsing` reads a module, `translating` writes its C, and `compiler` builds that for the engine.
`table` holds each instruction's meaning, and the modules of `instructions` fill it.
"""
