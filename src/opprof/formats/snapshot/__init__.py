"""The .opprof file format."""
