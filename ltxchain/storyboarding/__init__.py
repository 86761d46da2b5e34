"""From a song, a narration or timed lyrics to a script that is ready to edit and render."""
