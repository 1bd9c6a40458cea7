"""The files that the page offers, each as its name and its content."""

import io
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from hbprior.files.output import write_csv
from hbprior.labelling.page.room import Room
from hbprior.labelling.report import flow_of

Download = tuple[str, io.BytesIO]


def _labels(room: Room) -> Download:
    with room.lock:
        file = room.session.file
        return file.path.name, io.BytesIO(file.content(room.session.loop.decisions))


def _predictions(room: Room) -> Download:
    loop = room.session.loop
    write_csv(room.session.predictions(loop.labels, loop.copies), text := io.StringIO())
    return "predictions.csv", io.BytesIO(text.getvalue().encode())


def _model(room: Room) -> Download:
    return _written("model.hbp", room.session.model(room.session.loop.labels).save)


def _report(room: Room) -> Download:
    from hbprior.labelling.report import write_report

    with room.lock:
        flow = flow_of(room.session)
    return _written("report.html", partial(write_report, flow))


def _written(name: str, write: Callable[[Path], object]) -> Download:
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, name))
        return name, io.BytesIO(path.read_bytes())


DOWNLOADS = {"labels": _labels, "predictions": _predictions, "model": _model, "report": _report}
