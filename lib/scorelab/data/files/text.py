"""Bytes to text."""

from bs4.dammit import UnicodeDammit

WESTERN = "windows-1252"


def decode(raw: bytes, encoding: str | None = None, legacy: str = WESTERN) -> tuple[str, str]:
    """The text and its encoding. If none is given, that is Unicode or else `legacy`."""
    decoded = UnicodeDammit(raw, [encoding] if encoding else [], user_encodings=["utf-8", legacy])
    return decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
