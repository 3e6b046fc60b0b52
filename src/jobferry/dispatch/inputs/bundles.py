"""Bundles: tar files in which the smallest files of a large folder are stored, sent and cached. No I/O.

A cluster's file system then makes each of those files once, in the job's folder, and not also in the cache.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple
from zlib import crc32

from jobferry.dispatch.inputs.archive import BLOCK, END, header, padding

LARGEST_MEMBER_BYTES = 32 * 2**10
FEWEST_BUNDLED = 1000
_USUAL_MEMBERS, _MOST_MEMBERS = 256, 1024
_MOST_PIECES = 33  # Each costs a process on the cluster.


class Member(NamedTuple):
    name: bytes
    size: int
    executable: bool

    @property
    def header(self) -> bytes:
        return header(self.name, self.size, 0o700 if self.executable else 0o600)


class Piece(NamedTuple):
    """Blocks of the earlier bundle, or of what is sent."""

    is_sent: bool
    start: int
    blocks: int


def divide(names: Iterable[bytes]) -> list[list[bytes]]:
    """A name decides by itself whether it begins a bundle, so a new or deleted file leaves the others as they were."""
    bundles: list[list[bytes]] = []
    for name in names:
        if not bundles or not crc32(name) % _USUAL_MEMBERS or len(bundles[-1]) == _MOST_MEMBERS:
            bundles.append([])
        bundles[-1].append(name)
    return bundles


def lay_out(members: Iterable[Member]) -> tuple[list[bytes], list[int], int]:
    """Their headers, the offsets of their contents, and the size of the whole."""
    headers, offsets, position = [], [], 0
    for member in members:
        headers.append(member.header)
        offsets.append(position := position + len(headers[-1]))
        position += member.size + -member.size % BLOCK
    return headers, offsets, position + len(END)


def join(headers: Iterable[bytes], contents: Iterable[bytes]) -> bytes:
    members = zip(headers, contents, strict=True)
    return b"".join([*(part for front, content in members for part in (front, content, padding(len(content)))), END])


def patch(earlier: bytes, bundle: bytes, ends: Sequence[int]) -> tuple[list[Piece], bytes] | None:
    """How to make a bundle from an earlier one, and the bytes to send for it. None if that is not worth it.

    `ends` are where the contents of its members end.
    """
    pieces: list[Piece] = []
    sent = bytearray()
    expected = 0
    for part in _parts(bundle, ends):
        found = expected if earlier.startswith(part, expected) else earlier.find(part)
        if found < 0 or found % BLOCK:
            piece = Piece(True, len(sent) // BLOCK, len(part) // BLOCK)
            sent += part
        else:
            piece, expected = Piece(False, found // BLOCK, len(part) // BLOCK), found + len(part)
        if pieces and (last := pieces[-1]).is_sent == piece.is_sent and last.start + last.blocks == piece.start:
            pieces[-1] = last._replace(blocks=last.blocks + piece.blocks)
        else:
            pieces.append(piece)
        if len(pieces) > _MOST_PIECES or len(sent) > len(bundle) // 2:
            return None
    return pieces, bytes(sent)


def _parts(bundle: bytes, ends: Sequence[int]) -> Iterator[bytes]:
    start = 0
    for end in (*ends, len(bundle)):
        yield bundle[start : (start := end + -end % BLOCK)]
