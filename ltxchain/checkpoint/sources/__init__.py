"""Where a model's files come from: the hub, or a neighbouring folder."""
