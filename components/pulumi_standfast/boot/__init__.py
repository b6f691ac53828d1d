"""What runs on a machine before its program does."""
