"""XMP packets. They are edited as text, so that all else in them stays byte for byte."""

import re

EMPTY = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    b'<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"></rdf:RDF></x:xmpmeta>'
)
GAIN_MAP = rb"hdrgm:\w+"
MOTION = rb"G?Camera:(?:MotionPhoto|MicroVideo)\w*"
# These promise further parts of the old file. A writer declares again those that it writes.
PROMISES = (GAIN_MAP, rb"xmlns:hdrgm", MOTION, rb"G?Container:Directory", rb"xmpNote:HasExtendedXMP")


def find(data: bytes) -> bytes:
    """A packet is made to be found in a file of any format."""
    start, end = data.find(b"<x:xmpmeta"), data.find(b"</x:xmpmeta>")
    return data[start : end + len(b"</x:xmpmeta>")] if 0 <= start < end else b""


def restated(packet: bytes) -> bytes:
    """For the upright picture alone."""
    for name in PROMISES:
        packet = re.sub(rb"""\s%b=("[^"]*"|'[^']*')|<(%b)\b.*?</\2>""" % (name, name), b"", packet, flags=re.DOTALL)
    return re.sub(rb"""(tiff:Orientation(?:=["']|>))[2-8]""", rb"\g<1>1", packet)


def with_description(packet: bytes, description: bytes) -> bytes:
    return (packet or EMPTY).replace(b"</rdf:RDF>", description + b"</rdf:RDF>", 1)


def merged(packet: bytes, extension: bytes) -> bytes:
    """One packet that says what both do."""
    body = re.search(rb"<rdf:RDF\b[^>]*>(.*)</rdf:RDF>", extension, re.DOTALL)
    return with_description(packet, body[1]) if body else packet
