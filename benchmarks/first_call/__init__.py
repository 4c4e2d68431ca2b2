"""saxpy alone for each compiler, with its disk cache on, so that a first call compiles no more."""
