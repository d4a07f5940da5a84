"""Readers for ELF and PE files. They use only the standard library, and trust no size or offset."""
