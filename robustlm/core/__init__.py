"""Numerical building blocks. They see rows only as chunks and know nothing of frames."""
