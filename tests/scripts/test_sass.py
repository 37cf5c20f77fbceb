"""SASS identity and the census: parsing and verdicts on written listings, then both tools on compiled code."""

import csv
import subprocess

import pytest

from scripts.sass import census, identity
from scripts.sass.listing import Function, SassError, parse, without_path
from scripts.sass.tree import ROOT, copy_revision, reached_files

LISTING = """
	code for sm_90a
	.target	sm_90a

		Function : _Z4scanPf
	.headerflags	@"EF_CUDA_SM90"
        /*0000*/                   LDC R1, c[0x0][0x28] ;        /* 0x00000a00ff017b82 */
                                                                 /* 0x000e300000000800 */
        /*0010*/               @P0 EXIT ;                        /* 0x000000000000094d */
                                                                 /* 0x000fea0003800000 */
		..........

"""
HERE = "_ZN2v239_GLOBAL__N__d10ec806_7_cuda_cu_a6d17c754scanILi1EEEvPf"
THERE = "_ZN2v241_GLOBAL__N__30f90b01_9_sliced_cu_e716bd844scanILi1EEEvPf"


def function(symbol, code="1", sm="sm_90a", text="NOP ;"):
    return Function(sm, symbol, (text,), (code,))


def test_a_listing_gives_text_and_both_words_for_each_sm():
    first, second = parse(LISTING + LISTING.replace("sm_90a", "sm_80"))
    assert (first.sm, second.sm, first.symbol) == ("sm_90a", "sm_80", "_Z4scanPf")
    assert first.text == ("LDC R1, c[0x0][0x28] ;", "@P0 EXIT ;")
    assert first.encoding == ("00000a00ff017b82000e300000000800", "000000000000094d000fea0003800000")


@pytest.mark.parametrize(
    ("listing", "error"),
    [
        (LISTING.replace("/* 0x000e300000000800 */", ""), "partial encoding"),
        (LISTING.replace("0x000fea0003800000", "0x000fea00"), "partial encoding"),
        ("\n".join(line for line in LISTING.splitlines() if "/*" not in line), "is empty"),
        (LISTING.replace("..........", ""), "cut short"),
        (LISTING.replace("..........", "") + LISTING, "cut short"),
    ],
)
def test_a_damaged_listing_is_an_error(listing, error):
    with pytest.raises(SassError, match=error):
        parse(listing)


def test_an_anonymous_namespace_loses_its_path():
    assert without_path(HERE) == without_path(THERE) == "_ZN2v212_GLOBAL__N_14scanILi1EEEvPf"
    assert without_path(without_path(HERE)) == without_path(HERE)


def test_each_status():
    old = [function(HERE), function("words"), function("text"), function("old"), function("shaky")]
    new = [function(THERE), function("words", "2"), function("text", text="EXIT ;"), function("new")]
    rows = identity.compare("a.cu", [old, old], [[*new, function("shaky")], [*new, function("shaky", "2")]])
    assert {row.function: row.status for row in rows} == {
        without_path(HERE): "equal",
        "words": "changed",
        "text": "changed",
        "old": "removed",
        "new": "added",
        "shaky": "unstable",
    }
    assert identity.exit_status(rows, [True, True], quick=False) == 1


def test_only_all_equal_with_red_controls_exits_0():
    rows = identity.compare("a.cu", [[function("f")]], [[function("f")]])
    assert identity.exit_status(rows, [True, True], quick=False) == 0
    assert identity.exit_status(rows, [True, False], quick=False) == 1
    assert identity.exit_status([], [True, True], quick=False) == 1
    assert identity.exit_status(rows, [], quick=True) == 2


def test_images_are_selected_by_what_they_reach(tmp_path):
    (tmp_path / "op").mkdir()
    files = {"op/a.cu": '#include "near.h"\n#include <system.h>', "op/near.h": '# include "far.h"', "system.h": ""}
    for name, text in {**files, "far.h": '#include "op/near.h"'}.items():
        (tmp_path / name).write_text(text)
    assert {file.name for file in reached_files(tmp_path / "op/a.cu", tmp_path)} == {"a.cu", "near.h", "far.h"}

    old, new = {"same": "1", "edited": "1", "removed": "1"}, {"same": "1", "edited": "2", "added": "1"}
    assert identity.select(old, new, "*") == ["added", "edited", "removed"]
    assert identity.select(old, new, "e*") == ["edited"]


@pytest.mark.parametrize("control", identity.CONTROLS, ids=lambda control: control.name)
def test_the_controls_still_fit_the_sources(control):
    assert control.fits(ROOT)
    assert ROOT / control.file in reached_files(ROOT / control.image.partition(":")[2], ROOT)


def test_one_kernel_in_two_plugins_is_no_duplicate_but_its_copy_in_another_file_is():
    assert census.find_groups({"a.so": [function(HERE)], "b.so": [function(HERE), function("f", sm="sm_80")]}) == []
    (group,) = census.find_groups({"a.so": [function(HERE)], "b.so": [function(HERE), function(THERE)]})
    assert [(kernel.name, kernel.images) for kernel in group.kernels] == [
        ("v2::scan<1>", ("a.so", "b.so")),
        ("v2::scan<1>", ("b.so",)),
    ]
    assert group.instructions == {"sm_90a": 1}


@pytest.mark.parametrize(
    ("listed", "unlisted", "gone"),
    [(["fgh"], 0, 0), ([], 1, 0), (["fgh", "xy"], 0, 1), (["fghx"], 0, 1), (["fg"], 1, 1)],
)
def test_duplicates_must_be_exactly_the_accepted_ones(listed, unlisted, gone):
    groups = census.find_groups({"a.so": [function("f"), function("g"), function("h"), function("x", "2")]})
    assert census.judge(groups, [census.Accepted(frozenset(names), "why") for names in listed]) == (unlisted, gone)


def test_an_accepted_duplicate_needs_a_reason(tmp_path):
    assert census.read_accepted(census.ACCEPTED)
    (tmp_path / "list.toml").write_text('[[accepted]]\ngroups = [["f", "g"]]')
    with pytest.raises(SassError, match="reason"):
        census.read_accepted(tmp_path / "list.toml")


@pytest.mark.nvcc
def test_the_census_finds_one_header_under_two_prefixes(build_dir, nvcc, tmp_path, capsys):
    images = [str(build_dir / f"tests/plugins/{name}.so") for name in ("tf_attn", "tf_gattn")]
    (tmp_path / "none.toml").touch()
    assert census.main([*images, "--nvcc", nvcc, "--accepted", str(tmp_path / "none.toml")]) == 1
    assert "0 accepted groups, 7 unlisted, 0 gone; 3 of 3 controls as planted" in capsys.readouterr().out


@pytest.fixture
def edited(tmp_path):
    copy_revision(str(ROOT), tmp_path / "edited")
    subprocess.run(["git", "init", "-q"], cwd=tmp_path / "edited", check=True)
    return tmp_path / "edited"


def run_identity(edited, nvcc, *options):
    receipt = edited.parent / "receipt.tsv"
    narrow = ["--sms", "90a", "--only", identity.BUTTERFLY.image, "--nvcc", nvcc, "--receipt", str(receipt)]
    status = identity.main([str(ROOT), str(edited), *narrow, *options])
    return status, {row["status"] for row in csv.DictReader(receipt.read_text().splitlines(), delimiter="\t")}


@pytest.mark.slow
@pytest.mark.nvcc
def test_a_comment_leaves_the_code_equal(edited, nvcc, capsys):
    header = edited / "sdk/cuda/kernel.cuh"
    header.write_text("// A comment that moves every line down.\n" + header.read_text())
    assert run_identity(edited, nvcc) == (0, {"equal"})
    assert "2 of 2 controls red" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.nvcc
def test_a_reversed_butterfly_changes_it(edited, nvcc):
    identity.BUTTERFLY.plant(edited)
    assert run_identity(edited, nvcc, "--quick") == (1, {"changed"})
