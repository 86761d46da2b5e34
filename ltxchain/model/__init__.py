"""LTX-2.3 as functions on tensors. Nothing here decides what is on the device."""
