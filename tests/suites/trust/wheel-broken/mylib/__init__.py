from .sub import f as f
