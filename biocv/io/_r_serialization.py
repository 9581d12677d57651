"""A parser of R's serialisation format, as written by `saveRDS`. It evaluates nothing.

The format is described in "R Internals", section 1.8. rdata's parser is not used here, because it
rejects an object that contains a raw vector, and takes about 17 microseconds per string, while a
Seurat object repeats each cell's name a dozen times.
"""

import bz2
import codecs
import gzip
import io
import lzma
import struct
from compression import zstd
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from biocv.core import InputError
from biocv.io._text import wrap_read_errors

NA_INTEGER = np.iinfo(np.int32).min
BUFFER_BYTES = 1 << 20
OPENER_BY_MAGIC: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}
HAS_ATTRIBUTES, HAS_TAG, IS_LATIN1 = 1 << 9, 1 << 10, 1 << 14  # bits of an item's flags


class TypeCode(IntEnum):
    """The low byte of an item's flags: R's SEXPTYPE, or a code that exists only in files."""

    SYMBOL = 1
    PAIRLIST = 2
    CLOSURE = 3
    ENVIRONMENT = 4
    PROMISE = 5
    CALL = 6
    SPECIAL = 7
    BUILTIN = 8
    CHARS = 9
    LOGICAL = 10
    INTEGER = 13
    DOUBLE = 14
    COMPLEX = 15
    CHARACTER = 16
    DOTS = 17
    LIST = 19
    EXPRESSION = 20
    BYTECODE = 21
    EXTERNAL_POINTER = 22
    WEAK_REFERENCE = 23
    RAW = 24
    S4 = 25
    ALTREP = 238
    ATTRIBUTED_PAIRLIST = 239
    ATTRIBUTED_CALL = 240
    BASE_ENVIRONMENT = 241
    EMPTY_ENVIRONMENT = 242
    BYTECODE_REFERENCE = 243
    BYTECODE_DEFINITION = 244
    PERSISTENT_NAME = 247
    PACKAGE = 248
    NAMESPACE = 249
    BASE_NAMESPACE = 250
    MISSING_ARGUMENT = 251
    UNBOUND_VALUE = 252
    GLOBAL_ENVIRONMENT = 253
    NULL = 254
    REFERENCE = 255


PAIR_CODES = {TypeCode.PAIRLIST, TypeCode.CLOSURE, TypeCode.PROMISE, TypeCode.CALL, TypeCode.DOTS}
ATTRIBUTED_CODES = {TypeCode.ATTRIBUTED_PAIRLIST, TypeCode.ATTRIBUTED_CALL}
SINGLETON_CODES = {
    TypeCode.BASE_ENVIRONMENT,
    TypeCode.EMPTY_ENVIRONMENT,
    TypeCode.BASE_NAMESPACE,
    TypeCode.MISSING_ARGUMENT,
    TypeCode.UNBOUND_VALUE,
    TypeCode.GLOBAL_ENVIRONMENT,
}
DTYPE_BY_CODE = {
    TypeCode.LOGICAL: np.int32,
    TypeCode.INTEGER: np.int32,
    TypeCode.DOUBLE: np.float64,
    TypeCode.COMPLEX: np.complex128,
    TypeCode.RAW: np.uint8,
}


@dataclass(eq=False)
class RValue:
    """An R value. The slots of an S4 object are its attributes.

    `content` is a flat array for a numeric vector, a list of strings or None for a character
    vector, a list of values for a list, and a dict of values for an environment.
    """

    kind: str
    content: Any = ()
    attributes: dict[str, RValue] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self.kind != "null"

    def get_slot(self, *names: str) -> RValue:
        """Follow a path of attributes. A missing one is NULL."""
        value = self
        for name in names:
            value = value.attributes.get(name, NULL)
        return value

    def get_element(self, name: str) -> RValue:
        """Return a named element of a list, or NULL."""
        return self.elements.get(name, NULL)

    @property
    def elements(self) -> dict[str, RValue]:
        """The elements of a named list; empty for any other value."""
        names = self.get_slot("names").content if self.kind == "list" else ()
        return dict(zip(names, self.content, strict=False))

    @property
    def classes(self) -> list[str]:
        """The `class` attribute, or else the type."""
        return list(self.get_slot("class").content) or [self.kind]

    @property
    def first(self) -> Any:
        """The first element of a vector, or None."""
        return self.content[0] if len(self.content) else None


NULL = RValue("null")


def parse_rds(path: Path) -> RValue:
    """Parse an .rds file, with any of R's compression methods."""
    with wrap_read_errors(path, "an R object"), path.open("rb") as file:
        start = file.peek(8)
        openers = [opener for magic, opener in OPENER_BY_MAGIC.items() if start.startswith(magic)]
        with io.BufferedReader(openers[0](file), BUFFER_BYTES) if openers else file as stream:
            header = stream.read(2)
            if header not in (b"X\n", b"B\n", b"A\n"):
                raise InputError(
                    f"{path.name} was not written by saveRDS. In R, load it and write one object "
                    "with saveRDS(object, 'name.rds')."
                )
            parser_class = _TextParser if header == b"A\n" else _Parser
            try:
                return parser_class(stream, ">" if header == b"X\n" else "<").read_document()
            except (EOFError, struct.error) as error:
                raise InputError(
                    f"{path.name} is truncated. Copy it again, or write it again with saveRDS."
                ) from error
            except (ValueError, LookupError, RecursionError) as error:
                raise InputError(
                    f"{path.name} cannot be parsed: {error}. If readRDS opens it in R, save only "
                    "the part to analyse, such as the matrix of counts, with saveRDS."
                ) from error


class _Parser:
    """The parser of the binary formats."""

    def __init__(self, stream: io.BufferedReader, byte_order: str) -> None:
        self.stream, self.byte_order = stream, byte_order
        self.references: list[RValue] = []
        self.native_encoding = "latin-1"

    def read_document(self) -> RValue:
        version, _, _ = self.read_array(np.int32, 3)
        if version not in (2, 3):
            raise ValueError(f"its format has version {version}; expected 2 or 3")
        if version == 3:
            self.native_encoding = self.read_chars(self.read_integer()).decode("ascii")
        return self.read_value()

    def read_integer(self) -> int:
        return struct.unpack(self.byte_order + "i", self.stream.read(4))[0]

    def read_chars(self, length: int) -> bytes:
        return self.stream.read(length)

    def read_array(self, dtype: type, length: int) -> NDArray:
        array: NDArray = np.empty(length, dtype)
        stored_dtype = array.dtype.newbyteorder(self.byte_order)  # type: ignore[arg-type]
        for start in range(0, length, step := BUFFER_BYTES // array.itemsize):
            block = array[start : start + step]
            if len(content := self.stream.read(block.nbytes)) < block.nbytes:
                raise EOFError
            block[:] = np.frombuffer(content, stored_dtype)
        return array

    def read_strings(self, count: int) -> list[str | None]:
        unpack, read = struct.Struct(self.byte_order + "ii").unpack, self.stream.read
        strings = []
        for _ in range(count):
            flags, length = unpack(read(8))
            strings.append(None if length < 0 else self.decode_string(read(length), flags))
        return strings

    def decode_string(self, content: bytes, flags: int) -> str:
        if flags & IS_LATIN1:
            return content.decode("cp1252", "replace")  # as R does
        try:
            return content.decode()
        except UnicodeDecodeError:
            return content.decode(self.native_encoding, "backslashreplace")

    def read_length(self) -> int:
        length = self.read_integer()
        if length == -1:  # a long vector
            return (self.read_integer() << 32) + (self.read_integer() & 0xFFFFFFFF)
        return length

    def read_value(self, flags: int | None = None) -> RValue:
        flags = self.read_integer() if flags is None else flags
        code = TypeCode(flags & 0xFF)
        if code == TypeCode.NULL:
            return NULL
        if code == TypeCode.REFERENCE:
            return self.references[(flags >> 8 or self.read_integer()) - 1]
        if code == TypeCode.ALTREP:
            return self.read_altrep()
        if code in PAIR_CODES:
            return self.read_pairlist(flags)
        value = RValue(code.name.lower())
        if code in DTYPE_BY_CODE:
            value.content = self.read_array(DTYPE_BY_CODE[code], self.read_length())
        elif code == TypeCode.CHARACTER:
            value.content = self.read_strings(self.read_length())
        elif code in (TypeCode.LIST, TypeCode.EXPRESSION):
            value.content = [self.read_value() for _ in range(self.read_length())]
        elif code == TypeCode.SYMBOL:
            value.content = self.read_strings(1)
            self.references.append(value)
        elif code == TypeCode.ENVIRONMENT:
            self.references.append(value)
            self.read_integer()  # whether it is locked
            _, frame, hash_table, attributes = (self.read_value() for _ in range(4))
            buckets = [frame, *hash_table.content]
            value.content = {name: item for pairs in buckets for name, item in pairs.content}
            value.attributes = dict(attributes.content)
        elif code != TypeCode.S4 and code not in SINGLETON_CODES:
            self.skip_opaque_content(code, value)
        if flags & HAS_ATTRIBUTES:
            value.attributes = dict(self.read_value().content)
        return value

    def read_pairlist(self, flags: int) -> RValue:
        """Read a chain of cells as (name, value) pairs. Functions and calls have this layout."""
        value = RValue(TypeCode(flags & 0xFF).name.lower(), [])
        while flags & 0xFF in PAIR_CODES:
            if flags & HAS_ATTRIBUTES:
                value.attributes |= self.read_value().content
            tag = self.read_value() if flags & HAS_TAG else NULL
            value.content.append((tag.first if tag.kind == "symbol" else None, self.read_value()))
            flags = self.read_integer()
        if tail := self.read_value(flags):
            value.content.append((None, tail))
        return value

    def read_altrep(self) -> RValue:
        """Expand one of base R's compact representations of a vector."""
        info, state, attributes = (self.read_value() for _ in range(3))
        class_name = info.first[1].first
        value = RValue(class_name, attributes=dict(attributes.content))
        if class_name in ("compact_intseq", "compact_realseq"):
            length, start, step = state.content
            value.kind, value.content = "double", start + step * np.arange(length)
            if class_name == "compact_intseq":
                value.kind, value.content = "integer", value.content.astype(np.int32)
        elif class_name.startswith("wrap_"):
            value.kind, value.content = state.first[1].kind, state.first[1].content
        elif class_name == "deferred_string":
            (_, numbers), (_, scipen) = state.content
            value.kind, value.content = "character", _format_numbers(numbers, scipen.first)
        return value

    def skip_opaque_content(self, code: TypeCode, value: RValue) -> None:
        """Advance past code or a pointer. References are numbered in order of appearance."""
        if code in (TypeCode.SPECIAL, TypeCode.BUILTIN, TypeCode.CHARS):
            self.read_chars(max(self.read_integer(), 0))
        elif code == TypeCode.BYTECODE:
            self.read_integer()  # the number of shared cells
            self.skip_bytecode()
        elif code in (TypeCode.NAMESPACE, TypeCode.PACKAGE, TypeCode.PERSISTENT_NAME):
            self.read_integer()  # always 0
            self.read_strings(self.read_integer())
            self.references.append(value)
        elif code in (TypeCode.EXTERNAL_POINTER, TypeCode.WEAK_REFERENCE):
            self.references.append(value)
            for _ in range(2 if code == TypeCode.EXTERNAL_POINTER else 0):
                self.read_value()
        else:
            raise ValueError(f"the type code {code.value} is valid only in bytecode")

    def skip_bytecode(self) -> None:
        self.read_value()
        pending_count = self.read_integer()  # constants, and then the two halves of each cell
        while pending_count > 0:
            pending_count -= 1
            code = self.read_integer()
            if code == TypeCode.BYTECODE_DEFINITION:
                _, code = self.read_integer(), self.read_integer()
            if code == TypeCode.BYTECODE:
                self.skip_bytecode()
            elif code == TypeCode.BYTECODE_REFERENCE:
                self.read_integer()
            elif code in (TypeCode.CALL, TypeCode.PAIRLIST, *ATTRIBUTED_CODES):
                for _ in range(2 if code in ATTRIBUTED_CODES else 1):  # attributes and tag
                    self.read_value()
                pending_count += 2
            else:
                self.read_value()


class _TextParser(_Parser):
    """The parser of `saveRDS(ascii = TRUE)`, which writes one token per line."""

    def read_token(self) -> bytes:
        if not (line := self.stream.readline()):
            raise EOFError
        return line.strip()

    def read_integer(self) -> int:
        token = self.read_token()
        return NA_INTEGER if token == b"NA" else int(token)

    def read_chars(self, length: int) -> bytes:
        return codecs.escape_decode(self.read_token().replace(rb"\?", b"?"))[0]

    def read_array(self, dtype: type, length: int) -> NDArray:
        if dtype is np.int32:
            return np.array([self.read_integer() for _ in range(length)], dtype)
        count = 2 * length if dtype is np.complex128 else length
        tokens = [self.read_token().decode().replace("NA", "nan") for _ in range(count)]
        if dtype is np.uint8:
            return np.array([int(token, 16) for token in tokens], dtype)
        numbers = [float.fromhex(token) if "x" in token else float(token) for token in tokens]
        return np.array(numbers, float).view(dtype)

    def read_strings(self, count: int) -> list[str | None]:
        headers = ((self.read_integer(), self.read_integer()) for _ in range(count))
        return [
            None if length < 0 else self.decode_string(self.read_chars(length), flags)
            for flags, length in headers
        ]


def _format_numbers(numbers: RValue, scipen: int) -> list[str | None]:
    """Format as `as.character` does: 15 digits, in the shorter notation."""
    if numbers.kind == "integer":
        return [None if item == NA_INTEGER else str(item) for item in numbers.content.tolist()]
    strings: list[str | None] = []
    for number in numbers.content.tolist():
        rounded = float(f"{number:.15g}")
        fixed = np.format_float_positional(rounded, trim="-").replace("inf", "Inf")
        scientific = np.format_float_scientific(rounded, trim="-")
        is_fixed = len(fixed) <= len(scientific) + scipen
        strings.append(None if np.isnan(number) else fixed if is_fixed else scientific)
    return strings
