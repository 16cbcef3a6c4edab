"""A source's light curve, as a file to send."""

from __future__ import annotations

import io
import logging
import threading
from functools import lru_cache

import orjson

from broker_module.notify.notices import File, Notice

log = logging.getLogger(__name__)

_one_at_a_time = threading.Lock()


def picture_of(notice: Notice, title: str) -> File | None:
    """None if it cannot be drawn: the message matters more."""
    if notice.packet is None or not notice.packet["photometry"]["mjd"]:
        return None
    try:
        with _one_at_a_time:
            png = _drawn(orjson.dumps(notice.packet), title)
    except Exception as error:  # such as a band or a model of the worker's own
        log.warning("A light curve could not be drawn (%s)", type(error).__name__)
        return None
    return File("light-curve.png", "image/png", png)


@lru_cache(16)  # each service asks for the same picture
def _drawn(packet_json: bytes, title: str) -> bytes:
    from broker_module.desk.packets import result_of
    from broker_module.packets.inputs import model_named_in_packet
    from broker_module.plotting.light_curve import plot_result

    packet = orjson.loads(packet_json)
    result = result_of(packet, model_named_in_packet(packet["model"]))
    image = io.BytesIO()
    plot_result(result, title=title, magnitudes=True).savefig(image, format="png")
    return image.getvalue()


def warm_up() -> None:
    """Load matplotlib and the fit's kernels now, so that the first message need not wait."""
    import broker_module.plotting.light_curve  # noqa: F401
    from broker_module.web import refit

    refit.warm_up()
