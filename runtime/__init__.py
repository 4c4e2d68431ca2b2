"""Specialise, cache, compile and launch. Private."""
