"""Reductions: `rules` says what one computes, `scheduling` in which passes; `running` runs them."""
