"""Counts."""

from __future__ import annotations

KIND: str = "counter"
