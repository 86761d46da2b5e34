"""Precisions, quantised layers, comfy-kitchen's calls, and our Triton kernels."""
