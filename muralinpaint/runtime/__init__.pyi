from .hardware import choose_device as choose_device
