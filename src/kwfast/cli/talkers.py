"""The command that says who speaks when."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

import kwfast
from kwfast.cli.options import Encoder
from kwfast.cli.printing import echo
from kwfast.cli.recordings import Channels, Segments, sides_of


def talkers(
    recording: Annotated[Path, typer.Argument(help="A recording.")],
    watch_list: Annotated[
        Path | None, typer.Option("--list", help="A watch-list, to put names to the talkers.", metavar="LIST")
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(
            help="Find them as this model does, or `pretrained`.",
            show_default="pretrained, with the extra `neural`; otherwise as the default recipe does",
        ),
    ] = None,
    false_alarm_rate: Annotated[float, typer.Option(help="The share of unlisted talkers who may be named.")] = 0.01,
    channel: Channels = None,
    segments: Segments = None,
    encoder: Encoder = None,
) -> None:
    """Print who speaks when, as RTTM. Talkers are numbered from 1, for the one who speaks most."""
    from kwfast.formats.rttm import rttm_lines
    from kwfast.frontend.signal import Signal
    from kwfast.segmentation.segmenter import shipped_segmenter
    from kwfast.segmentation.turns import by_talker

    if watch_list and model:
        raise typer.BadParameter("a list has its own model", param_hint="--list and --model")
    (side,) = sides_of([recording], [Path("none")], channel, None, segments, {})
    if watch_list:
        found = kwfast.WatchList(watch_list).talkers(side, false_alarm_rate=false_alarm_rate)
    elif model or encoder or find_spec("openvino"):
        found = kwfast.load(model or "pretrained").talkers(side)
    else:
        found = shipped_segmenter().turns(Signal(*side.read_audio()), side).listed()
    turns = [(start, end, talker) for talker, start, end in found]
    for line in rttm_lines(recording.stem, "1" if side.channel is None else chr(ord("A") + side.channel), turns):
        echo(line)
    echo("\n".join(map(str, by_talker(found))) or "No speech was found.", err=True)
