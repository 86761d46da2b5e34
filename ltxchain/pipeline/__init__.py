"""The only layer that decides what is on the device when."""
