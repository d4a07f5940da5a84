"""What every verb and every build knows: projects, variants, platforms, Pythons and providers."""
