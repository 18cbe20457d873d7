"""Photos: a rain estimator, refined by CLIP-energy-guided diffusion (UPID-EDM)."""
