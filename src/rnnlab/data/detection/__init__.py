"""Detecting a file's format and its columns' types and roles."""
