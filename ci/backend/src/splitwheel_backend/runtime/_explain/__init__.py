"""Says why a load failed, and what cures it. The loader imports this only when one has."""
