"""Updaters."""
