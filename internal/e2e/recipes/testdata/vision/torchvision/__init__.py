import ctypes

import torch

library = ctypes.CDLL(__path__[0] + "/_C.so")
codecs = ctypes.CDLL(__path__[0] + "/image.so")
