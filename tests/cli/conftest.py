"""Fixtures that run the real command in this process, in an empty directory."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from gran_gpu.cli import main


def _reject_json_constant(constant):
    raise AssertionError(f"{constant} is not JSON")


@dataclass
class Command:
    capsys: pytest.CaptureFixture
    out: str = ""
    err: str = ""

    def status(self, *arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        self.out, self.err = self.capsys.readouterr()
        return exit_info.value.code

    def __call__(self, *arguments):
        """Run successfully, and return the report with its whitespace collapsed."""
        assert self.status(*arguments) == 0, self.err
        return " ".join(self.out.split())

    def json(self, *arguments):
        self(*arguments, "--json")
        return json.loads(self.out, parse_constant=_reject_json_constant)

    def error(self, *arguments):
        """Run with exit status 1, and return the only error message."""
        assert self.status(*arguments) == 1
        assert self.out == ""
        (message,) = (line for line in self.err.splitlines() if not line.startswith(("Read ", "Note: ")))
        assert message.startswith("Error: ")
        return message


@pytest.fixture
def gran(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GRAN_BACKEND", raising=False)
    return Command(capsys)


def write(name, rows):
    Path(name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")
    return name


@pytest.fixture
def shop(gran):
    """Forty customers, whose ``Buys`` follows from ``age`` alone."""
    rng = np.random.default_rng(0)
    ages = rng.permutation(np.r_[20:40, 60:80])
    rows = [
        (f"c{index:03}", round(rng.normal(), 3), f"{age:03}", rng.choice(["red", "blue"]), 1 + index % 3, age > 50)
        for index, age in enumerate(ages)
    ]
    return write("shop.csv", [("customer", "noise", "age", "colour", "visits", "Buys"), *rows])
