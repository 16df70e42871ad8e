"""INT8 calibration. All but the fine-tune needs no torch."""
