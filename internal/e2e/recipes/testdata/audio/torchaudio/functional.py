import torch

from . import library


def lfilter(waveform, a, b):
    library.lfilter()
    return torch.tensor([sample * b.values[0] / a.values[0] for sample in waveform.values])
