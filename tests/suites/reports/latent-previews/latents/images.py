import torch

from latents import options
from latents.placement import DEVICE


def blank(side):
    return torch.zeros(options.channels, side, side, device=DEVICE)


def decode(latent):
    return torch.sigmoid(latent[:3]).repeat_interleave(8, 1).repeat_interleave(8, 2)


def thumbnail(latent):
    return (255 * torch.sigmoid(latent.mean(0))).to(torch.uint8)
