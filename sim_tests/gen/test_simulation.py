"""`verify`, `run` and `demo`, on each simulator."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image

import convstream
from convstream import ConvstreamError, reference
from convstream.sim.simulation import choose_simulator

SHAPE = {"channels": 3, "height": 4, "width": 5, "ksize": 2}
KERNEL = np.arange(-24, 24).reshape(4, 3, 2, 2)
PICTURE = np.random.default_rng(0).integers(0, 256, (4, 5, 3), np.uint8)
PROGRAMS = {"verilator": "verilator", "cxxrtl": "c++", "icarus": "iverilog", "amaranth": "sh"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return convstream.conv(**SHAPE, weights=KERNEL, simd=3, pe=4, output=tmp_path_factory.mktemp("a b'c")).folder


@pytest.mark.parametrize("simulator", PROGRAMS)
def test_every_simulator_sees_the_same_cycles(folder, need, simulator):
    need(PROGRAMS[simulator])
    result = convstream.verify(folder, simulator=simulator)
    assert (result.simulator, result.cycles_per_frame) == (simulator, 48)
    assert result.latency == convstream.verify(folder, simulator="amaranth", frames=4).latency


@pytest.mark.parametrize(
    "simulator", [pytest.param(name, marks=[pytest.mark.ci] * (name in ("verilator", "cxxrtl"))) for name in PROGRAMS]
)
def test_a_waveform(folder, need, simulator, tmp_path):
    need(PROGRAMS[simulator])
    convstream.run(folder, PICTURE, simulator=simulator, waveform=tmp_path / "w.vcd")
    assert "m_axis_tvalid" in (tmp_path / "w.vcd").read_text()


@pytest.mark.ci
@pytest.mark.parametrize("target", ["ecp5", "ice40"])
def test_cxxrtl_reads_the_cell_models(need, target):
    need("c++")
    design = convstream.conv(channels=8, height=4, width=6, ksize=3, filters=4, simd=2, pe=2, target=target)
    assert convstream.verify(design, simulator="cxxrtl").cycles_per_frame == 8 * 36 * 2


def test_without_a_compiler_amaranth_serves(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert choose_simulator() == "amaranth"


def test_verify_names_the_first_wrong_value(tmp_path, need):
    need("iverilog")
    convstream.conv(**SHAPE, weights=KERNEL, output=tmp_path)
    other = KERNEL.copy()
    other[2] += 1
    np.save(tmp_path / "conv_weights.npy", other)
    with pytest.raises(ConvstreamError, match=r"frame 0, pixel \(0, 0\), channel 2"):
        convstream.verify(tmp_path, simulator="icarus", waveform=tmp_path / "failed.vcd")
    assert (tmp_path / "failed.vcd").stat().st_size


def test_verify_checks_the_manifests_cycles(tmp_path, quick):
    convstream.window(**SHAPE, output=tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    (tmp_path / "manifest.json").write_text(json.dumps(manifest | {"cycles_per_frame": 145}))
    with pytest.raises(ConvstreamError, match="takes 144 cycles, but the manifest says 145"):
        convstream.verify(tmp_path, simulator=quick)


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("first", [False, True])
def test_run_keeps_the_inputs_layout(folder, quick, tmp_path, batch, first):
    x = np.stack([PICTURE, ~PICTURE]) if batch else PICTURE
    expected = reference.conv2d_direct(x, KERNEL)
    x, expected = (np.moveaxis(each, -1, -3) if first else each for each in (x, expected))
    np.save(tmp_path / "x.npy", x.astype(np.float32))
    convstream.run(folder, tmp_path / "x.npy", output=tmp_path / "y.npy", simulator=quick)
    assert np.load(tmp_path / "y.npy").tolist() == expected.tolist()


def test_run_takes_and_gives_pictures(quick, tmp_path):
    design = convstream.conv(**SHAPE, weights=np.ones((1, 3, 2, 2)), shift=4, output_type="u8")
    Image.fromarray(PICTURE).convert("RGBA").save(tmp_path / "in.PNG")
    convstream.run(design, tmp_path / "in.PNG", output=tmp_path / "out.png", simulator=quick)
    sums = reference.conv2d_direct(PICTURE, np.ones((1, 3, 2, 2), int))[..., 0]
    assert np.asarray(Image.open(tmp_path / "out.png")).tolist() == ((sums + 8) // 16).tolist()


@pytest.mark.parametrize(
    ("data", "name", "cause"),
    [
        (PICTURE[:3], "y.npy", r"shaped \(3, 5, 3\)"),
        (np.full((4, 5, 3), 256), "y.npy", "holds 256, outside u8"),
        (PICTURE / 7, "y.npy", "must hold integers"),
        (PICTURE, "y.png", "write a .npy file"),
    ],
)
def test_run_refuses_and_writes_nothing(folder, tmp_path, data, name, cause):
    with pytest.raises(ConvstreamError, match=cause):
        convstream.run(folder, data, output=tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_the_demo_saves_the_edges_of_a_picture(quick, tmp_path):
    Image.fromarray(grey := PICTURE[..., 0] // 8).save(tmp_path / "mine.png")
    result = convstream.demo(tmp_path / "mine.png", output=tmp_path / "demo", simulator=quick)
    slopes = [cv2.Sobel(cv2.GaussianBlur(grey, (3, 3), 0), cv2.CV_16S, *order) for order in ((1, 0), (0, 1))]
    assert np.asarray(Image.open(result.picture)).tolist() == np.abs(slopes).sum(axis=0).clip(0, 255).tolist()
    assert "0 multipliers" in str(result)


def test_no_result_replaces_a_file_that_is_read(tmp_path):
    layer = convstream.conv(**SHAPE, weights=KERNEL, load_weights=True, output=tmp_path).folder
    np.save(frame := tmp_path / "frame.npy", PICTURE)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for call, cause in [
        (lambda: convstream.run(layer, frame, output=tmp_path / ".." / tmp_path.name / frame.name), "frame.npy"),
        (lambda: convstream.run(layer, frame, output=layer / "conv_weights.npy"), "conv_weights.npy"),
        (lambda: convstream.pack_weights(layer, output=layer / "conv_weights.npy"), "conv_weights.npy"),
        (lambda: convstream.verify(layer, waveform=layer / "conv.v"), "must be a .vcd file"),
    ]:
        with pytest.raises(ConvstreamError, match=cause):
            call()
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
