"""The ``gran`` command. Modules that import NumPy or rich are lazy here, so that ``gran --help`` loads neither."""

from gran_gpu.cli.app import main

__all__ = ["main"]
