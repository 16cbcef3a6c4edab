"""Reading one source's light curve from a history, without changing it."""

from __future__ import annotations

import math
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pyarrow as pa

from broker_module.alerts.batch import HEAD, PUBLIC, ROW, Alerts
from broker_module.compiled.arrow import numbers, strings
from broker_module.errors import InputError
from broker_module.history import journal, migration, sky
from broker_module.history.database import PLACES, Database, StoreUnavailable
from broker_module.history.expiry import today
from broker_module.history.format_1 import OLD_OBJECTS, copy_objects, has_ztf_points
from broker_module.history.joining import Joined, Neighbourhood
from broker_module.history.matching import SIGHTING, locate
from broker_module.history.programmes import EVERY_PROGRAMME, UNKNOWN_PROGRAMME, may_see
from broker_module.history.reports import REPORT
from broker_module.history.store import PIECE_POINTS, POSTGRES_SCHEMES, connect, open_store
from broker_module.photometry import BANDS, unknown_context
from broker_module.schema.epochs import SECONDS_A_DAY
from broker_module.schema.fields import KINDS
from broker_module.schema.surveys import ALERT_SURVEYS

MAX_RADIUS_ARCSEC = 60.0
_AHEAD_DAYS = 2  # one alert alone that is this far ahead of the clock is misdated
_FAR_AHEAD_DAYS = 365  # and so are all that are this far ahead
_TRIGGER_DAYS = 20 / SECONDS_A_DAY  # a row this near to its alert in time is of its trigger
_SQLITE_HEADER = b"SQLite format 3\0"


def is_history(location: str | Path) -> bool:
    """Whether this is a PostgreSQL URL or a SQLite file."""
    if str(location).startswith(POSTGRES_SCHEMES):
        return True
    path = Path(location).expanduser()
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def read_history(
    location: str | Path,
    object_id: str | int | None = None,
    *,
    ra: float | None = None,
    dec: float | None = None,
    radius_arcsec: float = 2.0,
    mjd: float | None = None,
    private: bool = False,
) -> pa.Table:
    """Read a source's light curve from a history, joined across ids and surveys.

    The history is never created, upgraded or changed, and workers may be using it.

    Parameters
    ----------
    location
        The path of a SQLite history, or a `postgresql://` URL.
    object_id
        Any of the source's ids, such as `"ZTF25abcdefg"` or `"lsst:313761043604045880"`.
    ra, dec
        In place of an id, a position in degrees. The nearest object is read.
    radius_arcsec
        How far from that position the object may lie; 60 at most.
    mjd
        Use only the alerts up to this MJD (TAI). By default, all.
    private
        Include the points and objects of ZTF's private programmes, and all that only their
        alerts reported. ZTF's points in a history of format 1 count as private.

    Returns
    -------
    pyarrow.Table
        One row per exposure, in time order, as `fit_table` takes them: `object_id`, `mjd` (TAI),
        `band`, `flux` and `flux_err` (nJy), `kind`, `detected`, `distrusted`, `template`, and the
        source's `ra` and `dec`. A limit's `flux` is the 5-sigma limit. The schema's metadata lists
        the joined ids under `matched_ids`.

    Raises
    ------
    InputError
        If there is no such history, or no such source in it.
    """
    if (object_id is None) == (ra is None) or (ra is None) != (dec is None):
        raise InputError("give either an object's id, or ra and dec")
    position = None if ra is None or dec is None else (float(ra) % 360, float(dec))
    if position and not (math.isfinite(position[0]) and abs(position[1]) <= 90):
        raise InputError(f"ra {ra} and dec {dec} are not a position in degrees")
    if not 0 < radius_arcsec <= MAX_RADIUS_ARCSEC:
        raise InputError(f"the radius must be over 0 and at most {MAX_RADIUS_ARCSEC:g} arcseconds")
    names = [] if object_id is None else names_for(object_id)
    cells = _cells_within(*position, radius_arcsec) if position else []

    with ExitStack() as stack:
        database = stack.enter_context(closing(connect(location, read_only=True)))
        where = database.where
        stack.enter_context(database.transaction(write=False))
        version = migration.format_of(database)
        if version is None:
            raise InputError(f"there is no history in {where}")
        if database.has_table(migration.WAITING.name):
            raise StoreUnavailable(
                f"the history in {where} is partly upgraded; "
                f"`{migration.upgrade_command(database)}` finishes that"
            )
        hint = ""
        if version == 1:
            if not private and has_ztf_points(database, OLD_OBJECTS):
                command = migration.upgrade_command(database)
                hint = f". Its ZTF objects count as private, until `{command} --public`"
            old = database
            database = stack.enter_context(open_store()).database
            stack.enter_context(database.transaction())
            _copy_surroundings(old, database, names, cells)

        names += sorted({name for (name,) in database.select(PLACES, ["name"], "cell", cells)})
        programme = EVERY_PROGRAMME if private else PUBLIC
        heads = [_head_of(database, name, mjd, programme) for name in names]
        found = [head for head in heads if head is not None]
        if position:
            found = _nearest(found, *position, radius_arcsec)
        if len(found) != 1:
            wanted = f'within {radius_arcsec:g}" of {ra}, {dec}' if position else str(object_id)
            if found:
                raise InputError(
                    f"several surveys have an object {wanted}: write it as survey:{wanted}"
                )
            kind = "object" if private else "public object"
            raise InputError(f"the history in {where} has no {kind} {wanted}{hint}")
        [head] = found
        alerts = Alerts(head, unknown_context(1), np.empty(0, ROW), np.zeros(2, np.int64))
        return _as_table(head, Neighbourhood(database, alerts).join(0, PIECE_POINTS, None))


def names_for(object_id: str | int) -> list[str]:
    """The names that an id can stand for."""
    text = str(object_id).strip()
    survey, _, rest = text.partition(":")
    surveys, text = (
        ([survey.lower()], rest) if survey.lower() in ALERT_SURVEYS else (ALERT_SURVEYS, text)
    )
    ztf_spelling = f"ZTF{text[3:].lower()}" if text.upper().startswith("ZTF") else text
    return sorted({f"{survey}:{each}" for survey in surveys for each in (text, ztf_spelling)})


def _cells_within(ra: float, dec: float, arcsec: float) -> list[int]:
    """The cells that can hold a place of an object within this distance."""
    reach = arcsec + sky.PLACE_ARCSEC
    steps = np.linspace(-reach, reach, 2 + int(2 * reach / sky.SEARCH_ARCSEC))
    # Along the axes of the tangent plane, which holds at the poles too.
    east, north = (np.radians(each.ravel() / 3600) for each in np.meshgrid(steps, steps))
    sin_dec = math.sin(math.radians(dec))
    cos_dec = math.cos(math.radians(dec))
    outward = cos_dec - north * sin_dec
    up = sin_dec + north * cos_dec
    ras = (ra + np.degrees(np.arctan2(east, outward))) % 360
    decs = np.degrees(np.arctan2(up, np.hypot(east, outward)))
    return np.unique(sky.cells_around(ras, decs)).tolist()


def _copy_surroundings(old: Database, new: Database, names: list[str], cells: list[int]) -> None:
    """Copy from format 1 the objects with these names or in these cells, and their neighbours."""
    positions = old.select(OLD_OBJECTS, ("ra", "dec"), "name", names)
    positions += old.select(OLD_OBJECTS, ("ra", "dec"), "cell", cells)
    around = np.unique(sky.cells_around(*np.reshape(positions, (-1, 2)).T)).tolist()
    rows = old.select(OLD_OBJECTS, list(OLD_OBJECTS.columns), "cell", around)
    copy_objects(rows, new, UNKNOWN_PROGRAMME)


def _head_of(database: Database, name: str, mjd: float | None, programme: int) -> np.ndarray | None:
    """The head of an alert of this object just after `mjd`, if the programme knows it by then."""
    sightings = _sightings_for(database, name, programme)
    until = _last_believable(sightings["mjd"]) if mjd is None else mjd
    just_after = np.nextafter(until, math.inf)
    index = locate(sightings.view(np.recarray), just_after, programme)
    if index == sky.NOBODY:
        return None
    survey, _, object_id = name.partition(":")
    head = np.zeros(1, HEAD)
    head["survey"] = ALERT_SURVEYS.index(survey)
    head["object_id"] = object_id
    head["ra"] = sightings["ra"][index]
    head["dec"] = sightings["dec"][index]
    head["mjd"] = just_after
    head["programme"] = programme
    return head


def _sightings_for(database: Database, name: str, programme: int) -> np.ndarray:
    """The sightings of an object that a programme may see."""
    [stored] = journal.read(database, [name], -math.inf)
    sightings = np.frombuffer(stored.all_sightings(), SIGHTING)
    visible = may_see(programme, sightings["programme"])
    # Release 0.2.0 stored some private alerts' sightings as public. Their triggers give them away.
    reports = np.frombuffer(b"".join(stored.all_reports()), REPORT)
    triggers = reports[abs(reports["mjd"] - reports["reported"]) < _TRIGGER_DAYS]
    allowed = may_see(programme, triggers["programme"])
    private_dates = np.setdiff1d(triggers["reported"][~allowed], triggers["reported"][allowed])
    return sightings[visible & ~np.isin(sightings["mjd"], private_dates)]


def _last_believable(dates: np.ndarray) -> float:
    """The date up to which an object's alerts count. Misdated ones do only if it has no other."""
    ahead = np.count_nonzero(dates > today() + _AHEAD_DAYS)
    until = today() + (_AHEAD_DAYS if ahead == 1 else _FAR_AHEAD_DAYS)
    return until if (dates <= until).any() else math.inf


def _nearest(heads: list[np.ndarray], ra: float, dec: float, arcsec: float) -> list[np.ndarray]:
    """The nearest of the heads, as a list; empty if none is within `arcsec`."""

    def distance(head: np.ndarray) -> float:
        return sky.separation(ra, dec, head["ra"].item(), head["dec"].item())

    return [head for head in sorted(heads, key=distance)[:1] if distance(head) <= arcsec]


def _as_table(head: np.ndarray, joined: Joined) -> pa.Table:
    points = joined.curves.points
    everywhere = np.zeros(len(points), np.int32)
    columns = {
        "object_id": strings([head["object_id"].item().decode()]).take(numbers(everywhere)),
        "mjd": numbers(points["mjd"]),
        "band": strings(BANDS).take(numbers(points["band"])),
        **{name: numbers(points[name]) for name in ("flux", "flux_err")},
        "kind": strings(KINDS).take(numbers(points["kind"])),
        **{name: numbers(points[name]) for name in ("detected", "distrusted", "template")},
        **{name: numbers(head[name][everywhere]) for name in ("ra", "dec")},
    }
    metadata = {"matched_ids": " ".join(joined.ids)}
    return pa.Table.from_arrays(list(columns.values()), list(columns), metadata=metadata)
