"""Explains failures and checks the installation. Managed by splitwheel: edits are overwritten."""
