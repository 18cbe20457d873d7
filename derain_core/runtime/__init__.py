"""What both methods run on: devices, weights, tiles and shared layers."""
