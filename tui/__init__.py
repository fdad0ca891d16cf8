"""The screen of `opprof top`."""
