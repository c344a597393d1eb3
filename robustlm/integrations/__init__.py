"""Adapters for libraries that need to be told about robustlm. Import one to switch it on."""
