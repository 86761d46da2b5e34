"""From latents to files: pieces, sound, previews, clips, tags and the result."""
