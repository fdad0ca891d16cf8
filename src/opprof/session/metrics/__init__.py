"""Serves a running job's figures to Prometheus."""
