"""Run the ``gran`` command as ``python -m gran_gpu``."""

from gran_gpu.cli import main

if __name__ == "__main__":
    main()
