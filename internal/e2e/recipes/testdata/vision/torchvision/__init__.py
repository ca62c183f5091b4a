import ctypes

import torch

library = ctypes.CDLL(__path__[0] + "/_C.so")
