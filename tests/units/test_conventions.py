"""What the code promises its readers."""

import json
import re
from collections import Counter
from pathlib import Path

from cuda_lsp.ide.diagnostics import RULES
from cuda_lsp.settings import Settings

ROOT = Path(__file__).parents[2]


def test_the_table_of_diagnostics_is_the_registry():
    rows = re.findall(
        r"^\| `([\w-]+)` \| ([\w' ]+) \| (.*) \|(.*)\|$", (ROOT / "docs/diagnostics.md").read_text(), re.M
    )
    assert [tuple(map(str.strip, row)) for row in rows] == [
        (code, rule.severity or "the compiler's", rule.given_for, rule.not_given_for)
        for code, rule in RULES.items()
    ]


def test_no_class_name_has_two_meanings():
    texts = (file.read_text() for file in (ROOT / "cuda_lsp").rglob("*.py"))
    names = Counter(name for text in texts for name in re.findall(r"^class _?(\w+)", text, re.M))
    assert [name for name, count in names.items() if count > 1] == []


def test_each_setting_is_in_the_manual_and_in_vs_code():
    names = set(Settings.__struct_encode_fields__)
    manual = (ROOT / "docs/configuration.md").read_text().partition("## Settings")[2]
    assert set(re.findall(r"^\| `(\w+)` \|", manual, re.M)) == names
    offered = json.loads((ROOT / "editors/vscode/package.json").read_text())["contributes"]["configuration"]
    properties = {name.removeprefix("cudaLsp."): each for name, each in offered["properties"].items()}
    assert names <= properties.keys()
    assert properties["disabledDiagnostics"]["items"]["enum"] == list(RULES)
