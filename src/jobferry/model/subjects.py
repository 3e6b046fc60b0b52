"""The subjects of certificates, as grid sites write them."""

import re


def in_ascii(text: str) -> str:
    r"""Other bytes are written as Globus and OpenSSL write them: \xC3\x85. It is UTF-8 whatever the locale."""
    return re.sub(r"[^ -~]+", _escaped, text)


def _escaped(odd: re.Match[str]) -> str:
    return "".join(f"\\x{byte:02X}" for byte in odd[0].encode(errors="surrogateescape"))
