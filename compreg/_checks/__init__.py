"""Turn what users pass into float arrays, or say exactly what is wrong with it."""
