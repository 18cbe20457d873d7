"""Tag directories, as in TIFF, EXIF and MPF. Values stay bytes: Pillow would change their text and their types."""

import os
import struct
from typing import BinaryIO, NamedTuple

from PIL.ExifTags import Base as Tag
from PIL.TiffTags import LONG, RATIONAL, SHORT

BYTE_ORDERS = {b"II": "<", b"MM": ">"}
# One value of each type, as `struct` reads it.
TYPES = {1: "B", 2: "c", 3: "H", 4: "I", 5: "II", 6: "b", 7: "c", 8: "h", 9: "i", 10: "ii", 11: "f", 12: "d", 13: "I"}
TYPES |= {16: "Q", 18: "Q", 129: "c"}  # BigTIFF's, and the UTF-8 of EXIF 3
POINTERS = (Tag.ExifOffset, Tag.GPSInfo, Tag.ExifInteroperabilityOffset)
MAX_NOTE_OFFSET = 1 << 16  # all that a JPEG's EXIF can reach


class Entry(NamedTuple):
    kind: int
    data: bytes
    offset: int = 0  # of the data, where it was read


Directory = dict[int, "Entry | Directory"]


class TagFile:
    """Reads the directories of a file that starts with a TIFF header. What is malformed in them is left out."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.size = file, file.seek(0, os.SEEK_END)
        self.order = BYTE_ORDERS.get(self._read(0, 2), "<")
        self.pointer = struct.Struct(self.order + ("Q" if self._read(2, 2) in (b"+\0", b"\0+") else "I"))
        self.first = self._number(self.pointer.size, self.pointer.size) if self._read(0, 2) in BYTE_ORDERS else 0

    def entries(self, offset: int) -> tuple[dict[int, Entry], int]:
        """The directory at `offset`, and where the next one lies."""
        width = self.pointer.size
        row, start = 4 + 2 * width, offset + (8 if width == 8 else 2)
        end = start + row * self._number(offset, start - offset)
        if not offset or end > self.size:
            return {}, 0
        entries = {}
        for at in range(start, end, row):
            if (kind := self._number(at + 2, 2)) in TYPES:
                size = self._number(at + 4, width) * struct.calcsize(TYPES[kind])
                place = self._number(at + 4 + width, width) if size > width else at + 4 + width
                if data := self._read(place, size):
                    entries[self._number(at, 2)] = Entry(kind, data, place)
        return entries, self._number(end, width)

    def directory(self, offset: int, depth: int = 2) -> Directory:
        """The entries, with directories in place of the offsets that point to them."""
        entries = self.entries(offset)[0]
        tree: Directory = {tag: entry for tag, entry in entries.items() if tag not in POINTERS}
        for tag in POINTERS if depth else ():
            for place in self.integers(entries.get(tag))[:1]:
                if below := self.directory(place, depth - 1):
                    tree[tag] = below
        return tree

    def integers(self, entry: Entry | None) -> list[int]:
        if entry is None or TYPES[entry.kind] not in "BHIQ":
            return []
        return [value for (value,) in struct.iter_unpack(self.order + TYPES[entry.kind], entry.data)]

    def _read(self, offset: int, size: int) -> bytes:
        if offset + size > self.size:
            return b""
        self.file.seek(offset)
        return self.file.read(size)

    def _number(self, offset: int, size: int) -> int:
        return int.from_bytes(self._read(offset, size), "little" if self.order == "<" else "big")


def shorts(order: str, *values: int) -> Entry:
    return Entry(SHORT, struct.pack(f"{order}{len(values)}H", *values))


def long(order: str, value: int) -> Entry:
    return Entry(LONG, struct.pack(f"{order}I", value))


def rational(order: str, value: float) -> Entry:
    return Entry(RATIONAL, struct.pack(f"{order}2I", round(value * 1000), 1000))


def pack(order: str, root: Directory) -> bytes:
    """A TIFF header and `root`. A maker note stays where it was, as many hold offsets from that header."""
    block = bytearray((b"II*\0" if order == "<" else b"MM\0*") + bytes(4))
    camera = root.get(Tag.ExifOffset)
    note = camera.get(Tag.MakerNote) if isinstance(camera, dict) else None
    pinned = note if isinstance(note, Entry) and len(block) <= note.offset < MAX_NOTE_OFFSET else None
    if pinned:
        block += bytes(pinned.offset - len(block)) + pinned.data

    def append(data: bytes) -> int:
        block.extend(bytes(len(block) % 2) + data)
        return len(block) - len(data)

    def append_directory(directory: Directory) -> int:
        start = append(struct.pack(f"{order}H", len(directory)) + bytes(12 * len(directory) + 4))
        for row, (tag, value) in enumerate(sorted(directory.items())):
            entry = value if isinstance(value, Entry) else long(order, append_directory(value))
            field = entry.data
            if len(field) > 4:
                field = long(order, entry.offset if entry is pinned else append(field)).data
            count = len(entry.data) // struct.calcsize(TYPES[entry.kind])
            struct.pack_into(f"{order}HHI4s", block, start + 2 + 12 * row, tag, entry.kind, count, field)
        return start

    first = append_directory(root)
    block[4:8] = long(order, first).data
    return bytes(block)
