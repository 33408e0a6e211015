"""Producers' messages to readings."""
