"""One module or package for each vendor, with a `BACKEND`, imported on first use."""
