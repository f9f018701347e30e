"""One module for each driver, imported on the first call."""
