"""Follows a job on many nodes through the snapshots that their recorders keep rewriting."""
