"""The graph, the parameters, their conversions and their file. Nothing here samples."""
