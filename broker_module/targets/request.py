"""What an observer asks for. The command's options, `plan` and the API share these names."""

# No postponed annotations: pydantic reads them, on Python 3.9 too.
import datetime
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Optional

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from broker_module.errors import InputError
from broker_module.schema.classes import CLASSES
from broker_module.schema.surveys import ALERT_SURVEYS
from broker_module.tables.angles import position_in
from broker_module.targets import dates
from broker_module.targets.choices import BANDS, DEFAULT_BAND, ORDERS, SURVEY_NAMES, USUAL_FILTERS
from broker_module.targets.sites import site_of

MAX_FILTERS = 32
MAX_VALUES = 32  # of any other option that can be repeated
MAX_TEXT = 200  # characters
_MAX_FILTER_TEXT = 1000  # it may hold a path
STALE_DAYS = 4.0
CIRCLE_DEGREES = 1.0


def _option(default: Any, description: str, **bounds: Any) -> Any:
    return Field(default, description=description, **bounds)


def _one_of(names: tuple[str, ...]) -> Any:
    return Literal[names]


if TYPE_CHECKING:  # a checker of types cannot read the tables
    BandName = str
    ClassName = str
    Ranking = str
else:
    BandName = _one_of(BANDS)
    ClassName = _one_of(CLASSES)
    Ranking = _one_of((*ORDERS, *CLASSES))


class Request(BaseModel):
    """A site and night, the cuts that a source must pass, and the order of the list."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    site: Optional[str] = _option(
        None,
        "An observatory's name, or LATITUDE,LONGITUDE[,HEIGHT] in degrees east and metres",
        max_length=MAX_TEXT,
    )
    night: Optional[datetime.date] = _option(
        None, "The local date of the evening. By default, the night in progress or the coming one"
    )
    band: BandName = _option(DEFAULT_BAND, "The night's magnitude is in the band nearest to this")
    max_airmass: float = _option(2.0, "Count the hours below this airmass", gt=1, le=10)
    twilight: float = _option(18.0, "Dark begins with the Sun this many degrees down", ge=0, le=18)

    filter: list[Annotated[str, Field(max_length=_MAX_FILTER_TEXT)]] = _option(
        [],
        "Sources that pass any of these filters, or `all`. By default "
        f"{', '.join(USUAL_FILTERS)}; but `all` when choosing by class, peak, oddity or trigger",
        max_length=MAX_FILTERS,
    )
    max_age: Optional[float] = _option(
        None, "Days since the last alert, at most", ge=0, allow_inf_nan=True
    )
    near: Optional[str] = _option(
        None, "The centre of a circle on the sky, in degrees or sexagesimal", max_length=MAX_TEXT
    )
    within: Optional[float] = _option(None, "Its radius, degrees; by default 1", gt=0, le=180)
    first_after: Optional[float] = _option(
        None, "Sources first detected after this time: an MJD, or a UTC date and time"
    )
    survey: list[str] = _option([], "Sources that any of these surveys has seen")
    classes: list[ClassName] = _option([], "Sources likely to be of one of these classes")
    min_probability: float = _option(0.5, "How likely, summed over `classes`", ge=0, le=1)
    unclassified: bool = _option(False, "Leave out what an alert or the catalogue has classified")
    younger_than: Optional[float] = _option(None, "Days from first detection to the night", ge=0)
    peak_from: Optional[float] = _option(None, "Days from the night to the peak, at least")
    peak_to: Optional[float] = _option(None, "Days from the night to the peak, at most")
    mag_limit: Optional[float] = _option(None, "The telescope's limit, AB mag", gt=0, lt=40)
    min_hours: float = _option(0.5, "Dark hours below `max_airmass`, at least", ge=0, le=24)
    min_moon: float = _option(0.0, "Degrees from the Moon while it is up, at least", ge=0, le=180)

    sort: Ranking = _option(
        "peak",
        "; ".join(f"{name}: {words}" for name, words in ORDERS.items())
        + "; or a class, likeliest first",
    )

    @model_validator(mode="after")
    def _default_filter(self) -> "Request":
        """The usual filters would hide most of what is asked for by class, peak or trigger."""
        if not self.filter:
            cuts = (self.peak_from, self.peak_to, self.near, self.first_after)
            is_specific = any(cut is not None for cut in cuts) or self.sort in (*CLASSES, "odd")
            self.filter = ["all"] if self.classes or is_specific else list(USUAL_FILTERS)
        return self

    @property
    def age_limit(self) -> float:
        """`max_age`, or its default."""
        return STALE_DAYS if self.max_age is None else self.max_age

    @field_validator("sort", mode="before")
    @classmethod
    def _by_its_field(cls, order: Any) -> Any:
        return "odd" if order == "oddity" else order

    @field_validator("near", mode="before")
    @classmethod
    def _a_position(cls, value: Any) -> Optional[str]:
        if value is None:
            return None
        text = " ".join(map(str, value)) if isinstance(value, (tuple, list)) else str(value)
        if text and not position_in(text[:MAX_TEXT]):
            raise ValueError(
                f"give a position like 197.45 -23.38 or 13:09:48 -23:22:53, not {text!r:.60}"
            )
        return text or None

    @field_validator("first_after", mode="before")
    @classmethod
    def _a_time(cls, value: Any) -> Optional[float]:
        if value is None:
            return None
        mjd = dates.mjd_in(str(value))
        if math.isnan(mjd):
            raise ValueError(f"give an MJD, or a UTC time like 2017-08-17T12:41, not {value!r:.40}")
        return mjd

    @field_validator("filter", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("survey", "classes", mode="before")
    @classmethod
    def _as_typed(cls, value: Any) -> Any:
        words = [part for word in cls._one_or_many(value) for part in str(word).split(",")]
        if len(words) > MAX_VALUES:
            raise ValueError(f"give at most {MAX_VALUES}, not {len(words):,}")
        return [word.strip().lower() for word in words]

    @field_validator("survey")
    @classmethod
    def _known_surveys(cls, names: list[str]) -> list[str]:
        for name in names:
            if name not in SURVEY_NAMES:
                known = ", ".join(ALERT_SURVEYS)
                raise ValueError(f"unknown survey {name!r:.40}: choose from {known}")
        return [SURVEY_NAMES[name] for name in names]

    @field_validator("site")
    @classmethod
    def _known_site(cls, text: Optional[str]) -> Optional[str]:
        if text:
            site_of(text)
        return text or None

    @field_validator("night", mode="before")
    @classmethod
    def _a_date(cls, value: Any) -> Optional[datetime.date]:
        if value in (None, "", "tonight"):
            return None
        try:
            night = datetime.date.fromisoformat(str(value))
        except ValueError:
            night = datetime.date.min
        if not dates.in_range(dates.mjd_of(night)):
            raise ValueError(f"give the evening's date, like 2021-07-04, not {value!r:.40}")
        return night


def request_of(choices: Mapping[str, Any]) -> Request:
    """The request, without the choices that are None. A bad one raises InputError."""
    try:
        return Request(**{name: value for name, value in choices.items() if value is not None})
    except ValidationError as error:
        raise InputError(complaint(error.errors()[0])) from None


def complaint(error: Mapping[str, Any]) -> str:
    """One of pydantic's errors as a line that names the parameter."""
    name = [part for part in error["loc"] if isinstance(part, str)][-1]
    if error["type"] == "extra_forbidden":
        return f"there is no parameter {name!r:.40}"
    if error["type"] == "too_long":
        return f"{name}: give at most {error['ctx']['max_length']:,}, not {len(error['input']):,}"
    if error["type"] == "value_error":
        return f"{name}: {error['msg'].removeprefix('Value error, ')}"
    return f"{name}: {error['msg'].replace('Input', 'it', 1)}, not {error['input']!r:.40}"
