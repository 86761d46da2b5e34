"""From windows to latents to a file. Nothing here knows where the weights are."""
