"""Working with the user's Accel-Sim 1.x: finding it, compiling the plug-in for it, and running it."""
