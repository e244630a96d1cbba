"""What taxasieve saves, with its format versions."""
