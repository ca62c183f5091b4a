import torch
from _XLAC import answer
