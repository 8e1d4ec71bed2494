import os

# Hundreds of tests start a process, and each would otherwise compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
