"""Where a model's files come from: the hub, a path, or a neighbouring folder."""
