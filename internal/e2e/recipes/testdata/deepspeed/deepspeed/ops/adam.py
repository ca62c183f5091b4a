import ctypes
from pathlib import Path

import torch

library = ctypes.CDLL(str(Path(__file__).parents[1] / "cpu_adam_op.so"))


class DeepSpeedCPUAdam:
    def __init__(self, weights):
        self.weights = weights

    def step(self):
        for weight in self.weights:
            weight.values = [value - library.cpu_adam() / 1000 for value in weight.values]
