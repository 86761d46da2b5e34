"""A pipeline whose model is on a server. Nothing here imports torch."""
