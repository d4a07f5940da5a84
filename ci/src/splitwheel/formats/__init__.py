"""Readers for wheels and the binaries in them. They run nothing, and trust no size or offset."""
