"""Wraps a CMake library in a pair of packages, and keeps their managed files current."""
