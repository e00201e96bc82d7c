import torch

from latents import options

DEVICE = torch.device("cuda", torch.cuda.current_device()) if options.accelerate else torch.device("cpu")
