"""The work folder: every stored key, the store, which film is which, and whose files are whose."""
