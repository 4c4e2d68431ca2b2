"""Reductions, scans, sorts, searches and products: each chooses and launches its kernels."""
