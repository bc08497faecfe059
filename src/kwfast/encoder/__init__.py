"""A pretrained neural speaker encoder: from samples to an embedding. Running one needs the extra `neural`."""
