"""Files in and out. Only this layer converts coordinates."""
