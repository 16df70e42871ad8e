"""The runner: cameras in, helmet violations out."""
