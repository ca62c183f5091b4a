import sys

if sys.version_info >= (3, 14):
    raise RuntimeError("Python 3.14+ not yet supported for torch.compile")
