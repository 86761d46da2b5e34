"""Checking and racing kernels on the device, compiling, and what has been measured of a card."""
