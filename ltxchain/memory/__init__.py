"""Where weights live, and how they reach the device. Nothing here knows of LTX."""
