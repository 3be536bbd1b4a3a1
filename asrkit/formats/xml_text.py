"""Text for EAF and SVG."""

import re

_ILLEGAL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def legal_in_xml(text: str) -> str:
    r"""XML has no way to write some characters, so they are spelt as in \x01."""
    return _ILLEGAL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
