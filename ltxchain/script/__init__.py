"""Scripts: their keys, reading and checking them, and writing them."""
