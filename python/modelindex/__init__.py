"""Index fleets of ML model files and query them in SQL, with no framework installed and no code from a file run."""

import lazy_loader

# The stub lists the public names. A script that asks for a version should not wait for DuckDB.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
