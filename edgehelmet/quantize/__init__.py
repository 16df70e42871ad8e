"""INT8 calibration. It needs no torch."""
