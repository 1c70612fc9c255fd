"""Networks that know nothing of scenes. Each is an `nn.Module` that works alone."""
