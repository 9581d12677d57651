"""Identify a binary file by its signature, so that an error can name its format."""

import re
import zlib
from contextlib import suppress

EXPORT_HINT = "Export the data as .h5ad or as a CSV table."
ARCHIVE_HINT = "Extract it first; only .gz files and .zarr.zip stores are read directly."
GZIP_SIGNATURE = b"\x1f\x8b"
# The pattern of a file's first bytes, its format, and what to do.
SIGNATURES = [
    (rb"MuData", "a MuData file", "Expression data is read from it if its name ends in .h5mu."),
    (rb"FCS\d\.\d", "an FCS file", "Expression data is read from it if its name ends in .fcs."),
    (
        rb"\x89HDF",
        "an HDF5 file",
        "Expression data is read from .h5ad, .h5mu, .loom and 10x .h5 files. For .h5Seurat, "
        "save the object with saveRDS().",
    ),
    (rb"RD[XAB]\d\n", "an R workspace (.RData)", "In R, load() it and saveRDS() one object."),
    (rb"X\n\0\0\0", "a serialised R object", "It is read as such if its name ends in .rds."),
    (rb"\x0b\x0e\x0a[\x0c\xc1]", "an R object of qs or qs2", "In R, save it with saveRDS()."),
    (rb"\xd0\xcf\x11\xe0", "an Excel 97-2003 workbook (.xls)", "Save it as .xlsx."),
    (rb"PK.{28}mimetypeapplication/vnd\.oasis", "an OpenDocument file", "Save it as .xlsx."),
    (rb"PK\x03\x04", "a zip archive", ARCHIVE_HINT),
    (rb".{257}ustar", "a tar archive", ARCHIVE_HINT),
    (rb"BZh\d", "a bzip2 archive", ARCHIVE_HINT),
    (rb"\xfd7zXZ", "an xz archive", ARCHIVE_HINT),
    (rb"\x28\xb5\x2f\xfd", "a Zstandard archive", ARCHIVE_HINT),
    (rb"PAR1", "a Parquet file", EXPORT_HINT),
    (rb"ARROW1|FEA1", "an Arrow (Feather) file", EXPORT_HINT),
    (rb"\x93NUMPY", "a NumPy array (.npy)", EXPORT_HINT),
    (rb"\x80[\x02-\x05]", "a Python pickle", EXPORT_HINT),
    (rb"MATLAB \d", "a MATLAB file", EXPORT_HINT),
    (rb"SQLite format", "an SQLite database", EXPORT_HINT),
    (rb"BAM\x01|CRAM", "a file of aligned reads (BAM or CRAM)", "Count the reads per gene first."),
    (rb"%PDF", "a PDF document", EXPORT_HINT),
    (rb"\x89PNG|\xff\xd8\xff|II\*\0|MM\0\*", "an image", EXPORT_HINT),
]
HEADER_LENGTH = 512


def describe_binary_format(content: bytes) -> str | None:
    """Return the format of `content` with advice, or None if it may be text in some encoding."""
    header = content[:HEADER_LENGTH]
    if header.startswith(GZIP_SIGNATURE):  # R compresses its files without a suffix
        with suppress(zlib.error):
            header = zlib.decompressobj(wbits=31).decompress(content, HEADER_LENGTH)
        return _match_signature(header) or "gzip data. Add .gz to its name."
    is_utf16 = header.startswith((b"\xff\xfe", b"\xfe\xff")) or not any(header[1:16:2])
    if description := _match_signature(header):
        return description
    if b"\0" in header and not is_utf16:
        return f"a binary file of unknown format, not a text table. {EXPORT_HINT}"
    return None


def _match_signature(header: bytes) -> str | None:
    for pattern, format_name, hint in SIGNATURES:
        if re.match(pattern, header, re.DOTALL):
            return f"{format_name}, not a text table. {hint}"
    return None
