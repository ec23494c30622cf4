"""A large file that is streamed gives the same sheet as one that is read whole."""

import gzip
import os
import pickle

import numpy as np
import pandas as pd
import pytest

import gran_gpu as gg
from gran_gpu.data.files import read_sheet, reading, streaming, write_columns

_RNG = np.random.default_rng(0)
ROWS = [f"{_RNG.normal():.3f},{index % 7},{'uvw'[index % 3]},2024-01-{1 + index % 28:02}" for index in range(2500)]
TEXT = "\n".join(["real,integer,label,date", *ROWS, ""])
REGULAR_FILES = {
    "plain": TEXT,
    "title and crlf": "Report\r\n\r\n" + TEXT.replace("\n", "\r\n") + "\r\n",
    "no header": "\ufeff" + "\n".join(ROWS),
    "decimal commas": TEXT.replace(",", ";").replace(".", ","),
    "late gaps and quotes": TEXT + 'NA,,"x, y",?\n1.5,2.5,\'=1,2024-02-01\n',
    "gzip": gzip.compress(TEXT.encode()),
    "common last label": TEXT.replace(",u,", ",n,"),
    "windows-1252": TEXT.replace("u", "ü").encode("cp1252"),
}
IRREGULAR_FILES = {
    "total": TEXT + f",{sum(index % 7 for index in range(2500))},Total,\n",
    "footnote": TEXT + ",,Source: a survey,\n",
    "blank row": TEXT + ",,,\n" + ROWS[0],
    "word among numbers": TEXT + "few,1,u,2024-01-01\n",
    "infinity": TEXT + "inf,1,u,2024-01-01\n",
    "long integer": TEXT + f"1,{2**60 + 1},u,2024-01-01\n",
    "ditto marks": TEXT + '1,1,",2024-01-01\n' * 2,
    "partly quoted cell": TEXT + '1,1,"Big" Joe,2024-01-01\n',
    "padded quote": TEXT + '1,1, "u",2024-01-01\n',
    "late windows-1252": (TEXT + "1,1,ü,2024-01-01\n").encode("cp1252"),
    "row names": "\n".join(["real,integer,label,date", *(f"r{index},{row}" for index, row in enumerate(ROWS))]),
}


@pytest.fixture
def read_streamed(monkeypatch):
    def read(path, **options):
        with monkeypatch.context() as patch:
            patch.setattr(reading, "_MIN_STREAMED_BYTES", 0)
            patch.setattr(streaming, "_BLOCK_BYTES", 10_000)
            return read_sheet(path, **options)

    return read


@pytest.mark.parametrize("case", REGULAR_FILES | IRREGULAR_FILES)
def test_streamed_sheet_equals_the_whole_one(write_file, read_streamed, case):
    path = write_file((REGULAR_FILES | IRREGULAR_FILES)[case])
    actual, expected = read_streamed(path), read_sheet(path)
    pd.testing.assert_frame_equal(actual.frame, expected.frame, check_exact=True)
    assert (actual.description, actual.notes, actual.ambiguities) == (
        expected.description,
        expected.notes,
        expected.ambiguities,
    )
    assert actual._reread is not None or case in IRREGULAR_FILES


def test_streamed_sheet_rereads_the_original_cells(write_file, read_streamed, tmp_path):
    sheet = pickle.loads(pickle.dumps(read_streamed(write_file(TEXT + "1.10,007,u,2024-01-01\n"))))
    write_columns(tmp_path / "out.csv", sheet, sheet.names)
    assert (tmp_path / "out.csv").read_text() == sheet.path.read_text()


def test_modified_file_is_not_reread(write_file, read_streamed, tmp_path):
    sheet = read_streamed(write_file(TEXT))
    os.utime(sheet.path, (0, 0))
    with pytest.raises(gg.InputError, match="modified after it was read"):
        write_columns(tmp_path / "out.csv", sheet, [0])
