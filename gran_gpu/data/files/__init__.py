"""Reading tables and matrices from files, and writing results. pandas and pyarrow load on first use."""

from gran_gpu.data.files.matrices import read_matrix, write_matrix
from gran_gpu.data.files.output import MATRIX_SUFFIXES, TABLE_SUFFIXES, validate_output_path, write_atomically
from gran_gpu.data.files.reading import read_sheet, read_table
from gran_gpu.data.files.sheet import Sheet
from gran_gpu.data.files.writing import write_columns

__all__ = [
    "MATRIX_SUFFIXES",
    "TABLE_SUFFIXES",
    "Sheet",
    "read_matrix",
    "read_sheet",
    "read_table",
    "validate_output_path",
    "write_atomically",
    "write_columns",
    "write_matrix",
]
