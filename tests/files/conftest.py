import openpyxl
import pytest


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text or bytes and returns the path."""

    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def write_workbook(tmp_path):
    """Return a function that writes rows to each named sheet, merges ranges in the last, and returns the path."""

    def write(merged=(), **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        for area in merged:
            sheet.merge_cells(area)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return write
