"""Joins the engine to the store."""
