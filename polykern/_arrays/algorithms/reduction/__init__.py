"""Reductions: `rules` says what one computes, `plans` in which passes, and `running` runs them."""
