"""Builds, audits and verifies split wheels. The command line is the public interface."""
