"""A split-wheel build backend. Managed by splitwheel: `init --update` replaces this folder."""
