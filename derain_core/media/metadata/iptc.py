"""IPTC records, which JPEG and PNG wrap as a Photoshop resource."""

import struct

RESOURCE = 0x0404
HEADER = struct.pack(">4sHH", b"8BIM", RESOURCE, 0)  # with an empty name


def to_resource(records: bytes) -> bytes:
    return HEADER + len(records).to_bytes(4) + records + bytes(len(records) % 2)


def from_resources(data: bytes) -> bytes:
    """Some programs store the records bare."""
    if not data.startswith(b"8BIM"):
        return data
    rest = data.partition(HEADER)[2]
    return rest[4 : 4 + int.from_bytes(rest[:4])]
