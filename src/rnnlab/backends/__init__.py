"""Implementations of the recurrent layers and of the operations around them."""
