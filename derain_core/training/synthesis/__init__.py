"""Makes training material: rain, cameras, things that only look like rain, and layers lifted from real rain."""
