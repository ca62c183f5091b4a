import ctypes

import torch

library = ctypes.CDLL(__path__[0] + "/libtorchaudio.so")
