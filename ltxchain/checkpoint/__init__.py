"""A model's files: finding them, opening them by their headers, and reading their tensors."""
