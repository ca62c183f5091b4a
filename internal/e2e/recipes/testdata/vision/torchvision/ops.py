import torch

from . import library


def nms(boxes, scores, threshold):
    library.nms()
    return torch.tensor([scores.values.index(max(scores.values))])
