"""The API's answers, as its OpenAPI description gives them. Times are MJDs unless named `_time`."""

# No postponed annotations: pydantic reads them.
from typing import Annotated, Any, Optional

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field, create_model

from broker_module.schema.fields import Number, Text
from broker_module.targets.rows import SCHEMA
from broker_module.web.database import FORECAST


def _doc(text: str) -> Any:
    return Field(description=text)


class _Answer(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Problem(_Answer):
    """Why a request was refused."""

    detail: str


class Points(_Answer):
    """Detections and limits around the latest episode, a night's in one band as one."""

    mjd: list[float]
    band: list[str]
    mag: list[float]
    limit: list[bool]


class BandOutlook(_Answer):
    """The forecast in one band, AB mag, with its 68% interval. Interpolate linearly."""

    band: str
    mjd: list[float]
    mag: list[float]
    mag_lo: list[float]
    mag_hi: list[float]


class Curve(_Answer):
    """A small light curve."""

    points: Points
    outlook: list[BandOutlook]


class Remark(_Answer):
    """A status, a flag, or something that follows from the forecast."""

    name: str
    words: str
    tone: Annotated[str, _doc("`doubt`, `interest` or `plain`")]
    meaning: Annotated[Text, _doc("Said of this source's own points; only in /api/source")] = None


class _Target(_Answer):
    remarks: list[Remark]
    left_out: Annotated[Text, _doc("In a search or by `id`: why the cuts would leave it out")]
    sexagesimal: Annotated[str, _doc("The position as hh:mm:ss.ss +dd:mm:ss.s")]
    curve: Optional[Curve] = None
    airmass: Annotated[
        Optional[list[Number]], _doc("At the night's `mjd`; null below the horizon")
    ] = None


def _column(field: pa.Field) -> tuple[Any, Any]:
    kinds = {pa.float64(): float, pa.int32(): int, pa.bool_(): bool}
    kind = list[str] if pa.types.is_list(field.type) else kinds.get(field.type, str)
    return Optional[kind], _doc(field.metadata[b"doc"].decode())


_columns: dict[str, Any] = {field.name: _column(field) for field in SCHEMA}
_forecast: dict[str, Any] = {name: _columns[name] for name in ("mjd", *FORECAST)}
Target: Any = create_model("Target", __base__=_Target, __doc__="A row. Ids are text.", **_columns)
PastForecast: Any = create_model("PastForecast", __base__=_Answer, **_forecast)


class Night(_Answer):
    """A night at a site."""

    site: str
    latitude: float
    longitude: float
    dark: Annotated[Optional[list[float]], _doc("Start and end; null if it never gets dark")]
    dark_left: Annotated[Optional[list[float]], _doc("The part of it in which `hours` count")]
    moonless: Annotated[list[list[float]], _doc("When the Moon is down, from sunset to sunrise")]
    lowest_sun: Annotated[float, _doc("The Sun's lowest altitude, degrees")]
    moon_lit: Annotated[float, _doc("The share of the Moon's disc that is lit, 0 to 1")]
    mjd: Annotated[list[float], _doc("Even steps from sunset to sunrise")]
    moon_altitude: Annotated[list[float], _doc("At those times, degrees")]


class _Plan(_Answer):
    as_of_mjd: Annotated[float, _doc("When the plan is made; the age of alerts counts from here")]
    night_mjd: Annotated[float, _doc("The time that it is for")]
    evening: Annotated[str, _doc("The date on which that night begins")]
    night: Annotated[Optional[Night], _doc("Null without a site")]


class Reason(_Answer):
    """Why some sources were left out."""

    count: int
    words: Annotated[str, _doc("To follow the count")]
    lift: Annotated[dict[str, Any], _doc("The parameters to change, or if null to drop, to end it")]


class Circle(_Answer):
    """Where a search for a position looked."""

    centre: str
    arcsec: float


class TargetList(_Plan):
    """A part of a night's list."""

    count: Annotated[int, _doc("How many sources the whole list has")]
    targets: list[Target]
    left_out: Annotated[dict[str, int], _doc("How many sources each cut removed, in turn")]
    reasons: Annotated[list[Reason], _doc("The same in words")]
    filter: Annotated[list[str], _doc("The filters that were applied")]
    circle: Optional[Circle]
    max_age: Annotated[Number, _doc("The limit applied, days; null if none")]
    unknown_ids: Annotated[list[str], _doc("Those of `id` that the store does not hold")]
    revision: Annotated[int, _doc("Grows whenever the store changes")]


class BandModel(_Answer):
    """The fitted model in one band, nJy."""

    band: str
    flux: list[Number]


class FittedModel(_Answer):
    """The fitted model over the episode."""

    mjd: list[float]
    bands: list[BandModel]
    temperature: Annotated[list[Number], _doc("K, observer frame")]


class Images(_Answer):
    """An alert's cutouts, as rows of grey levels from 0 to 255."""

    mjd: float
    science: Optional[list[list[int]]]
    template: Optional[list[list[int]]]
    difference: Optional[list[list[int]]]


class Link(_Answer):
    """The source on another service."""

    name: str
    url: str


class Source(_Plan):
    """All that is known of one source."""

    target: Target
    packet: Annotated[dict[str, Any], _doc("Its latest packet, with `alert_id` as text")]
    outlook: list[BandOutlook]
    used: Annotated[Optional[list[bool]], _doc("Which rows of its photometry the fit used")]
    set_aside: Annotated[Optional[list[Text]], _doc("For each of the other rows, why not")]
    model: Optional[FittedModel]
    later_mjd: Annotated[Number, _doc("Of its newest alert, if that came after the night")]
    forecasts: Annotated[list[PastForecast], _doc("At each alert that had one, oldest first")]
    cutouts: Optional[Images]
    links: list[Link]


class Colours(_Answer):
    """As CSS writes them."""

    light: str
    dark: str


class ClassEntry(_Answer):
    """A class, whose probability is the field `p_` and its name."""

    label: str
    colours: Colours
    is_transient: bool


class SurveyEntry(_Answer):
    """A survey or a photometric system."""

    label: str
    has_alerts: bool
    colour: Annotated[Optional[list[str]], _doc("The letters of the two bands in `color`")]
    outlined: Annotated[bool, _doc("Whether its points are drawn with an outline")]
    shaded: Annotated[list[str], _doc("The bands whose forecasts are drawn in full")]


class BandEntry(_Answer):
    """A band, and how its points are drawn."""

    survey: str
    letter: str
    wavelength: Annotated[float, _doc("Effective, Angstrom")]
    colours: Colours
    shape: Annotated[str, _doc("A marker of Plotly's")]


class Vocabulary(_Answer):
    """The names in the other answers, and the choices that the parameters have."""

    classes: dict[str, ClassEntry]
    class_groups: Annotated[dict[str, list[str]], _doc("Several classes under one label")]
    surveys: dict[str, SurveyEntry]
    bands: dict[str, BandEntry]
    night_bands: Annotated[list[str], _doc("The choices of `band`")]
    default_band: str
    orders: Annotated[dict[str, str], _doc("The choices of `sort`, with their labels")]
    filters: Annotated[dict[str, str], _doc("Labels of filters; a space parts several")]
    filter_rules: Annotated[dict[str, str], _doc("What each filter passes, in words")]
    parameters: Annotated[list[str], _doc("Those that choose a list, beside its part")]
    mjd_of_unix_epoch: float
    seconds_a_day: int
    first_night: Annotated[str, _doc("The earliest choice of `night`")]
    last_night: str
    zero_point: Annotated[float, _doc("The AB magnitude of 1 nJy")]


class Status(_Answer):
    """What the store holds, and how its stream is doing."""

    version: str
    revision: int
    n_sources: int
    n_private: Annotated[
        int, _doc("Sources shown that rest on private packets; 0 without --private")
    ]
    newest_mjd: Annotated[Number, _doc("Of the newest alert whose date is believed")]
    earliest_mjd: Annotated[Number, _doc("How far back the page can look")]
    as_of_mjd: Annotated[float, _doc("The time that plans are made as of")]
    archive: Annotated[bool, _doc("Whether the packets are of past nights")]
    busiest_nights: Annotated[
        dict[str, int], _doc("In an archive: evenings, and about how many targets")
    ]
    simulated: bool
    topic: Annotated[Text, _doc("The topic that is followed; null for files")]
    quiet_seconds: Annotated[Number, _doc("Since a packet last arrived; null if none has")]
    trouble: Annotated[Text, _doc("Why the topic cannot be read")]
    ended: Annotated[bool, _doc("Whether the demo has sent its last packet")]
    filters: list[str]
    site: Annotated[Text, _doc("The site that the page starts with")]
    sites: Annotated[dict[str, str], _doc("The built-in sites and their full names")]
