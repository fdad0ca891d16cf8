"""The lines above the tabs."""
