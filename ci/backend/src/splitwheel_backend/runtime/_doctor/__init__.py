"""The doctor: checks the installation, and says what a build against it needs."""
