"""What to render: a checked track, the arithmetic of its windows, and its takes."""
