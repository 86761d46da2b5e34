"""The HTTP API, in one file for each kind of thing that it serves."""
