from importlib.metadata import version

from . import _C, settings

__version__ = version("torch")
uint8 = "uint8"


class Tensor:
    def __init__(self, values, dtype=None, device=None, requires_grad=False):
        self.values = values

    def add(self, other):
        return Tensor([_C.add(int(a), int(b)) for a, b in zip(self.values, other.values)])

    def tolist(self):
        return self.values


tensor = Tensor
