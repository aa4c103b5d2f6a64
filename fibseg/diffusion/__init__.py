"""From a diffusion scan to maps and fibers."""
