"""The bundled demo model: its weights, and the seeded code that trains them."""
