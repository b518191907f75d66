import re

import pytest
from raw import ARCH


@pytest.fixture
def check(report, put):
    """Each `//! code` marks a diagnostic on its line. They match one to one, so a false alarm fails."""

    def run(text, arch=ARCH, flags=(), status=0):
        found = report(put("marked.cu", text), arch, flags, status=status)["diagnostics"]
        marks = [
            (n, code)
            for n, line in enumerate(text.split("\n"), 1)
            for code in re.findall(r"//! ([\w-]+)", line)
        ]
        assert [
            (each["line"], each["code"])
            for each in found
            if each["line"] > text.count("\n", 0, max(0, text.find("//--")))
        ] == marks
        return [each["message"] for each in found]

    return run
