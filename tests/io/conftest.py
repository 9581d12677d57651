import gzip

import pytest


@pytest.fixture
def write_file(tmp_path):
    """A function that writes a file, gzipped if `name` ends in `.gz`, and returns its path."""

    def write_content(text, name="table.csv"):
        content = text if isinstance(text, bytes) else text.encode()
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return tmp_path / name

    return write_content


def join_rows(rows, sep=",", end="\n"):
    return "".join(sep.join(row) + end for row in rows)


def map_cells(rows, transform):
    return [[transform(cell) for cell in row] for row in rows]


def to_decimal_comma(cell):
    return cell.replace(".", ",") if cell.count(".") == 1 and cell[0] in "-0123456789" else cell


# Serialisations of the same rows, as users and their programs write them.
SERIALIZERS = {
    "plain": join_rows,
    "tabs": lambda rows: join_rows(rows, "\t"),
    "decimal commas": lambda rows: join_rows(map_cells(rows, to_decimal_comma), ";"),
    "byte-order mark": lambda rows: "\ufeff" + join_rows(rows),
    "crlf": lambda rows: join_rows(rows, end="\r\n"),
    "cr": lambda rows: join_rows(rows, end="\r"),
    "quotes": lambda rows: join_rows(map_cells(rows, '"{}"'.format)),
    "spaces": lambda rows: join_rows(map_cells(rows, " {} ".format)),
    "spaces around quotes": lambda rows: join_rows(map_cells(rows, ' "{}" '.format)),
    "empty rows": lambda rows: "\n" + join_rows(rows, end="\n,,\n  \n"),
    "trailing separator": lambda rows: join_rows(rows, end=",\n"),
    "title": lambda rows: "My results\n\n" + join_rows(rows),
    "padded title": lambda rows: "My results" + "," * (len(rows[0]) - 1) + "\n" + join_rows(rows),
    "title with a comma": lambda rows: "Yeast, second run\n" + join_rows(rows),
    "comments": lambda rows: '# made by: a, b, c\n# 5" slides\n' + join_rows(rows),
    "footnote": lambda rows: join_rows(rows) + "\nExported on Monday\n",
}


@pytest.fixture(params=SERIALIZERS)
def write_variant(request, write_file):
    return lambda rows, name="table.csv": write_file(SERIALIZERS[request.param](rows), name)
