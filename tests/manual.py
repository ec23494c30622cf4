"""Runs the examples in a page of Markdown, as a reader would."""

import contextlib
import io
import re
import runpy
import shlex
import subprocess
from pathlib import Path

from gran_gpu import cli


def find_blocks(markdown, language):
    return re.findall(rf"^```{language}\n(.*?)^```", markdown, re.DOTALL | re.MULTILINE)


def run_shell_line(line):
    """Run ``gran`` in this process, which saves its start-up, and any other command in bash."""
    if not line.startswith("gran "):
        subprocess.run(["bash", "-ec", line], check=True)
        return
    try:
        cli.main(shlex.split(line, comments=True)[1:])
    except SystemExit as error:
        if error.code:
            raise AssertionError(f"{line!r} exited with status {error.code}") from None


def run_examples(markdown, working_directory):
    """Run each line of the shell blocks, and then the Python blocks as one script. Return all that they print."""
    output = io.StringIO()
    with contextlib.chdir(working_directory), contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        for line in "".join(find_blocks(markdown, "bash")).replace("\\\n", " ").splitlines():
            run_shell_line(line)
        script_path = Path("page.py").absolute()
        script_path.write_text("\n".join(find_blocks(markdown, "python")), "utf-8")
        runpy.run_path(str(script_path), run_name="__main__")
    return output.getvalue()


def find_unprinted_values(markdown, output):
    """Return the values that the page shows but ``output`` lacks.

    A page shows a value in a ``text`` block, or in a comment after ``print`` that starts like a Python value. An
    ellipsis stands for omitted text.
    """
    code = "\n".join(find_blocks(markdown, "python"))
    shown = re.findall(r"print\(.*\)  # ((?:[-\d\[({'\"]|True|False|None|[A-Z]\w*\().*)", code)
    shown += [line for block in find_blocks(markdown, "text") for line in block.splitlines()]
    fragments = [" ".join(fragment.split()) for value in shown for fragment in value.split("...")]
    return [fragment for fragment in fragments if fragment not in " ".join(output.split())]
