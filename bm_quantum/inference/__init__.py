"""Questions put to a model: log Z, likelihood, completion and encoding."""
