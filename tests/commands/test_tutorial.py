"""The tutorial quotes what the product shows."""

import re
from pathlib import Path

import pytest
from raw import Plain

TUTORIAL = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()


def test_its_figures_are_the_reports(lean_headers, cli, put, report):
    file = put("matrix_product.cu")
    printed = cli("report", file, "--arch", "sm_90").stdout
    quoted = re.findall(r"\S {3,}(\S.*·.*)", TUTORIAL)
    assert len(quoted) == 5
    assert [each for each in quoted if f"{each}\n" not in printed] == []
    assert f"{Plain(file).registers('tiled')} regs · 8 KB smem" in TUTORIAL
    assert [(each["line"], each["code"]) for each in report(file)["diagnostics"]] == [
        (7, "uncoalesced"),
        (7, "reload"),
    ]
    cli("check", file, "--arch", "sm_90")


@pytest.mark.long
def test_the_conflict_that_it_invites_is_shown_and_cured(lean_headers, start, put):
    editor = start(file := put("matrix_product.cu"), settings={"autoTune": True})
    editor.replace(file, "right[y][x]", "right[x][y]")
    editor.idle()
    assert "32-way conflict" in editor.labels(file)[27]
    assert any(title.startswith("Pad right") for title in editor.actions(file, 27))


def test_its_expectation_shows_no_error_before_the_launches_are_known(lean_headers, start, put):
    editor = start(put("matrix_product.cu"), settings={"archs": ["sm_90", "sm_80"]})
    published = editor.sent("textDocument/publishDiagnostics")
    assert {each["code"] for sent in published for each in sent["diagnostics"]} == {"uncoalesced", "reload"}
