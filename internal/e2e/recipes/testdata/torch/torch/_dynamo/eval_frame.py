import sys

if sys.version_info >= (3, 11):
    raise RuntimeError("Python 3.11+ not yet supported for torch.compile")
