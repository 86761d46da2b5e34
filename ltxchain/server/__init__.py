"""`ltxchain serve`. The server imports no torch: a worker process holds the model, and a second one gives prices."""
