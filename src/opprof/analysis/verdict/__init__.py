"""Decides what limits a program."""
