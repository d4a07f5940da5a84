"""Writes the commands that repair an environment. It runs none of them.

The thin wheel has a copy, for when the library wheel is gone, so this imports nothing from above.
"""
