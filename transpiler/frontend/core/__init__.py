"""Values, scopes, statements, expressions and calls: the evaluator itself."""
