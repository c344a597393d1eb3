"""Checks of a fit against its rows. They may warn, and they change no number."""
