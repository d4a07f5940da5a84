"""Will these wheels load, on which GPUs, and where do their bytes go? Nothing in them is run."""
