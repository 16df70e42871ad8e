"""The page, the metrics and the health endpoint."""
