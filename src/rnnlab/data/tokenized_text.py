"""Mark a text that a file gave token by token."""


class TokenizedText(str):
    """A text whose tokens are already separated by spaces, and which a tagger therefore splits no further."""

    __slots__ = ()
