"""`explain`."""

import json

import pytest
from PIL import Image

import convstream
from convstream import ConvstreamError, explain
from convstream.cli import main
from tflite_models import Tflite

LAYER = {"channels": 16, "height": 32, "width": 32, "ksize": 3, "pad": 1, "filters": 8}


def numbers(block):
    return [line.split() for line in block.splitlines() if line.startswith(" ")]


def test_a_small_input_shows_its_matrix_and_overlaps():
    result = explain(channels=1, height=3, width=3, ksize=2, overlap=True)
    *_, matrix, overlaps = result.text.split("\n\n")
    assert numbers(matrix) == [list(row) for row in ("1245", "2356", "4578", "5689")]
    assert numbers(overlaps) == [list(row) for row in ("121", "242", "121")]
    assert (result.facts["matrix_elements"], result.facts["duplication"]) == (16, 16 / 9)


def test_padding_is_a_dot_and_channels_come_first():
    text = explain(channels=2, height=1, width=2, ksize=[1, 2], pad=[0, 1, 0, 0]).text
    assert numbers(text.split("\n\n")[-1]) == [list(".1.3"), list("1234")]


def test_a_layers_figures():
    facts = explain(**LAYER, groups=2, simd=8, pe=4, output_type="u8").facts
    assert facts["output_shape"] == [32, 32, 8]
    assert facts["gemm_darknet"] == {"M": 4, "N": 1024, "K": 72}
    assert facts["gemm_rows"] == {"M": 1024, "N": 4, "K": 72}
    assert (facts["matrix_bytes"], facts["duplication"]) == (147_456, 9)
    assert 2 * 32 * 16 <= facts["line_buffer_bytes"] <= 4 * 32 * 16
    assert (facts["bytes_in"], facts["bytes_out"]) == (16_384, 8_192)
    assert (facts["im2col_bytes_read"], facts["im2col_bytes_written"]) == (16_384 + 147_456 + 576, 147_456 + 8_192)
    assert (facts["cycles_per_frame"], facts["multipliers"]) == (1024 * 2 * 9, 20)


@pytest.mark.parametrize(
    ("options", "slowest"),
    [({}, "MACs"), ({"simd": 144, "pe": 8, "in_lanes": 1}, "window"), ({"tile": 2, "weight_lanes": 1}, "weight port")],
)
def test_what_sets_the_pace(options, slowest):
    facts = explain(**LAYER, **options).facts
    assert (facts["paced_by"], facts["cycles_needed"][slowest]) == (slowest, facts["cycles_per_frame"])


def test_unread_rows_and_columns():
    facts = explain(channels=1, height=7, width=8, ksize=[2, 3], stride=[3, 2]).facts
    assert (facts["unread_rows"], facts["skipped_rows"]) == ([5, 6], [2])
    assert (facts["unread_columns"], facts["skipped_columns"]) == ([7], [])


def test_a_folder_is_explained_like_its_options(tmp_path, capsys):
    convstream.conv(**LAYER, output=tmp_path / "layer")
    with pytest.raises(SystemExit):
        main(["explain", str(tmp_path / "layer"), "--json", "--plot", str(tmp_path / "map.png")])
    assert json.loads(capsys.readouterr().out) == explain(**LAYER).facts
    with Image.open(tmp_path / "map.png") as picture:
        assert picture.format == "PNG"


def test_other_kinds_show_their_facts():
    assert explain(convstream.col2im(channels=1, height=5, width=5, ksize=3)).facts["overlap"] == 9
    array = convstream.mac(weights=[[[[1]], [[2]]]])
    assert explain(array).facts["simd"] == 2
    with pytest.raises(ConvstreamError, match="no overlap map"):
        explain(array, overlap=True)


def test_a_cfg_lists_its_layers(tmp_path):
    path = tmp_path / "net.cfg"
    path.write_text("[net]\nheight=8\nwidth=8\nchannels=3\n[conv]\nfilters=32\n[max]\nstride=2\n[conv]\nsize=3\npad=1")
    result = explain(path)
    assert [row[:2] for row in numbers(result.text)[1:]] == [["0", "8x8x3"], ["2", "4x4x32"]]
    assert (result.facts["workspace_bytes"], result.facts["workspace_layer"]) == (4 * 4 * 9 * 32 * 4, 2)
    assert explain(path, layer=2).facts["gemm_darknet"] == {"M": 1, "N": 16, "K": 288}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give channels, height, width, ksize"),
        ({"source": "absent"}, "does not exist"),
        ({"source": ".", "pe": 2}, "takes no pe"),
        (LAYER | {"lanes": 2}, "lanes is for a window generator"),
        (LAYER | {"plot": "map.txt"}, "plot must be"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ConvstreamError, match=message):
        explain(**options)


def test_a_model_file_is_explained_as_compile_plans_it(tmp_path):
    t = Tflite((6, 6, 3), 1 / 255, -128)
    t.conv(0, 4)
    model = t.save(tmp_path / "model.tflite")
    explanation, design = convstream.explain(model, multipliers=4), convstream.compile(model, multipliers=4)
    assert (explanation.text, explanation.facts["cycles_per_frame"]) == (str(design), design.cycles_per_frame)
    assert [path.name for path in tmp_path.iterdir()] == ["model.tflite"]
    with pytest.raises(ConvstreamError, match="takes no simd"):
        convstream.explain(model, simd=2)
