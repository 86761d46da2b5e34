"""Files of tensors, and the quantised forms that they hold."""
