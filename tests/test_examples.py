"""Each script in examples/ prints its paper's results and saves its figure."""

import runpy
from pathlib import Path

import pytest

import gran_gpu as gg

EXPECTED_OUTPUT = {
    "double_granule": ["2.066"],
    "fuzzy_probabilistic_systems": ["Algorithm 1: R4 R8 R9 after 9", "Algorithm 3: R4 R8 R9 after 7", "R3 R8 R9 R1"],
    "kernel_similarity": ["exact reduct: True", "exact reduct: False"],
    "quotient_space": ["threshold 0.928", "entropy 1.7918"],
    "set_valued_data": ["0.7399", "F=24.4", "T_cos-transitive: False"],
}


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[1].glob("examples/*.py")), ids=lambda path: path.stem)
def test_script_reproduces_its_paper(path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with gg.config(engine="portable"):
        runpy.run_path(str(path))
    output = capsys.readouterr().out
    assert [text for text in EXPECTED_OUTPUT[path.stem] if text not in output] == [], output
    assert Path(f"{path.stem}.png").read_bytes().startswith(b"\x89PNG")
