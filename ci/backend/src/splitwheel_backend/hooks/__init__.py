"""The steps of a PEP 517 hook."""
