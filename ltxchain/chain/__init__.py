"""From a track to latents: which windows are needed, and what each is given."""
