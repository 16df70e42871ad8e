"""One file for each backend, behind the seam in base.py."""
