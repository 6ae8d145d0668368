"""What the pages observe: the open atlases, the devices, running work and the saved settings."""
