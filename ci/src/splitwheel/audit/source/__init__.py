"""What a wheel's Python source does while it is imported. None of it is run."""
