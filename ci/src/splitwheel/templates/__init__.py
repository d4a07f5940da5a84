"""The only original of every file that `splitwheel init` manages."""
