import ctypes
from pathlib import Path

import torch

library = ctypes.CDLL(str(Path(__file__).parents[1] / "flash_attn_cuda.so"))


def index_first_axis(rows, indices):
    return torch.tensor([rows.values[index] for index in indices.values])
