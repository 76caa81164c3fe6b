"""The advice where a thread trace does not say what its waves wait for."""

import shutil

import pytest

from support import data


@pytest.mark.parametrize(
    ("left_out", "advice"),
    [
        ((), "Keep code.json in the decoded folder"),
        (("se*.json",), "Copy the whole folder"),
        (("se*.json", "filenames.json"), "Open the ui_output folder"),
    ],
)
def test_it_names_what_the_decoded_folder_lacks(cli, tmp_path, left_out, advice):
    folder = data("waves/ui_output/mi350x_moe_reduce")
    shutil.copytree(folder, tmp_path / "copy", ignore=shutil.ignore_patterns(*left_out))
    text = " ".join(cli("explain", tmp_path / "copy").out.split())
    assert advice in text.partition("wait for")[2]
