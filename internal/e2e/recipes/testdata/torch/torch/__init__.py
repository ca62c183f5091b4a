from importlib.metadata import version

from . import _C, settings

__version__ = version("torch")
