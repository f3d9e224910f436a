"""A whole quantized model as one streaming core."""

import os
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Annotated, Any

from convstream_hdl import ConvstreamError, Framing
from convstream_hdl.errors import check_choice, check_int
from convstream_hdl.network import Network

from ..estimate import Budget
from ..files import ArraySource, PathLike
from ..models.graph import Graph
from ..models.host import Mean, Std
from ..models.planner import OBJECTIVES, Choice, Planner
from ..models.search import search
from ..models.storing import restored, stored
from ..models.summary import layer_rows, summary
from ..names import check_name
from ..options import Help
from ..quantizing import open_model
from .base import Design, Frames
from .options import BudgetOptions, Name, StreamOptions

USUAL_MULTIPLIERS = 32
"""The budget of a model that is given none, unless it needs more."""


@dataclass(frozen=True, kw_only=True)
class CompileOptions(StreamOptions, BudgetOptions):
    """Generate one core for a `.tflite`, `.onnx` or `.cfg` file, or for the model in a folder that was compiled before.

    It is as fast as `multipliers` and `board` allow, or as small as reaches `fps` at `mhz`.
    """

    model: Annotated[PathLike | Graph, Help("A .tflite, .onnx or Darknet .cfg file, or a folder.", "MODEL")] = field(
        kw_only=False
    )
    until: Annotated[
        str | None, Help("End the model at this tensor, or at several with commas between them.", "TENSOR")
    ] = None
    weights: Annotated[PathLike | None, Help("Darknet's .weights file.", "FILE", default="seeded weights")] = None
    calibrate: Annotated[
        ArraySource | None, Help("Quantize a float model on this .npy or .npz batch, or folder of pictures.", "DATA")
    ] = None
    mean: Mean = None
    std: Std = None
    name: Name = "network"


class NetworkDesign(Design):
    """`request` holds the budget's options as they were given, and `choice` what they led to."""

    kind = "network"

    def __init__(self, planner: Planner, request: dict[str, Any], choice: Choice, options: StreamOptions) -> None:
        if (plan := planner.at(*choice)) is None:
            raise ConvstreamError(f"this model cannot take a frame every {choice.period} cycles")
        self.graph, self.plan, self.budget = planner.graph, plan, Budget(**request, target=planner.family.name)
        self.ends = self.graph.ends
        self.input: Framing = plan.input
        self.output, self.cycles_per_frame, self.multipliers = plan.outputs[0], plan.cycles_per_frame, plan.multipliers
        self.most_latency = plan.most_latency
        self.request, self._choices = request, {name: value for name, value in choice._asdict().items() if value}
        super().__init__(StreamOptions(**options.given(StreamOptions)), target=planner.family.name)

    @property
    def stored_options(self) -> dict[str, Any]:
        return {"request": self.request} | self._choices | stored(self.graph) | self.options.given()

    @classmethod
    def from_stored(cls, **stored: Any) -> Any:
        stored = {"name": CompileOptions.name} | stored
        options = StreamOptions(
            **{each.name: stored.pop(each.name) for each in fields(StreamOptions) if each.name in stored}
        )
        request, period = stored.pop("request", {}), stored.pop("period")
        minimize = stored.pop("minimize" if "minimize" in stored else "sparing")  # as format 1 called it
        price = check_int("luts_per_block_ram", stored.pop("luts_per_block_ram", 0), 0, 1 << 32)
        shares = [tuple(stored.pop(name, ())) for name in ("layer_multipliers", "layer_periods")]
        budget = Budget(**request, target=options.target)
        planner = Planner(restored(**stored), budget.target, budget.family)
        choice = Choice(
            check_int("period", period, 1, 1 << 62), check_choice("minimize", minimize, OBJECTIVES), price, *shares
        )
        return cls(planner, request, choice, options)

    def datapath(self) -> Network:
        return Network(self.plan)

    def reference(self, frames: Frames) -> Frames:
        return self.references(frames)[0]

    def references(self, frames: Frames) -> list[Frames]:
        return self.graph.reference(frames)

    @property
    def outputs(self) -> dict[str, Framing]:
        return {end.name: framing for end, framing in zip(self.ends.outputs, self.plan.outputs, strict=True)}

    @cached_property
    def layers(self) -> list[dict[str, Any]]:
        """The rows of the plan's table."""
        return layer_rows(self.graph, self.plan, self.budget.family)

    def facts(self) -> dict[str, Any]:
        ends = {"input": self.graph.ends.input, "output": self.graph.ends.output}
        facts: dict[str, Any] = {"macs_per_frame": sum(row["macs"] for row in self.layers)}
        for name, end in ends.items():
            facts |= {f"{name}_scale": end.quantization.scale, f"{name}_zero_point": end.quantization.zero}
        facts["output_scales"] = [end.quantization.scale for end in self.ends.outputs]
        facts["output_zero_points"] = [end.quantization.zero for end in self.ends.outputs]
        return facts | {"most_latency": self.plan.most_latency, "layers": self.layers}

    def command(self) -> tuple[list[str], dict[str, Any]]:
        return ["compile", "."], self.request | self.options.given()

    def __str__(self) -> str:
        return f"{super().__str__().splitlines()[0]}\n\n{summary(self.graph, self.plan, self.budget)}"


def compile_model(options: CompileOptions) -> NetworkDesign:
    request, model = options.given(BudgetOptions), options.model
    budget = Budget(**request, target=options.target)
    check_name(options.name)
    if not isinstance(model, Graph | str | os.PathLike):
        raise ConvstreamError(f"model must be the path of a .tflite or .onnx file, not a {type(model).__name__}")
    reading = {name: getattr(options, name) for name in ("until", "weights", "calibrate", "mean", "std")}
    if isinstance(model, Graph) and (unused := [name for name, value in reading.items() if value is not None]):
        raise ConvstreamError(f"{unused[0]} is for a model file, not a model that is compiled already")
    graph = model if isinstance(model, Graph) else open_model(model, **reading)
    planner = Planner(graph, budget.target, budget.family)
    if request.keys() <= {"mhz"}:
        smallest = planner.smallest()
        least = smallest.multipliers + smallest.multipliers_in_logic
        budget = Budget(target=budget.target, multipliers=max(USUAL_MULTIPLIERS, least))
    return NetworkDesign(planner, request, search(planner, budget), options)
