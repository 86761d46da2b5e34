"""Measurements of ltxchain, alone and against diffusers. See docs/performance.md."""
