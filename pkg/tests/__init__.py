"""Tests of whichever pkg and libpkg are installed."""
