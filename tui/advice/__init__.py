"""Advice on the screen: the best item under the verdict, and a tab with all."""
