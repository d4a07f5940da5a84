__version__: str
VARIANT: str
