"""The API's parameters: those of a plan, and which of its rows are wanted."""

# No postponed annotations: pydantic reads them.
from typing import Annotated, Literal, Optional

from pydantic import Field

from broker_module.targets.request import MAX_TEXT, Request

MAX_ROWS = 2000
SEARCH_ARCSEC = 10.0
# A shortlist's ids travel in the address.
MAX_ADDRESS_BYTES = 128 << 10
MAX_PARAMETERS = MAX_ROWS + 100
MAX_NAMES = 50  # of different parameters

Id = Annotated[str, Field(max_length=MAX_TEXT)]


class ListQuery(Request):
    """A plan's request, and a part of its list. `search` and `id` set all the cuts aside."""

    search: Annotated[
        Optional[str],
        Field(
            max_length=MAX_TEXT, description="Part of a name, or a position in degrees or hh:mm:ss"
        ),
    ] = None
    radius: Annotated[float, Field(gt=0, le=3600, description="Around a position, arcsec")] = (
        SEARCH_ARCSEC
    )
    id: Annotated[
        list[Id], Field(max_length=MAX_ROWS, description="Just these, as survey:object_id")
    ] = []  # noqa: RUF012 (pydantic copies it)
    limit: Annotated[int, Field(ge=1, le=MAX_ROWS, description="At most this many rows")] = 500
    offset: Annotated[int, Field(ge=0, le=10**9, description="After this many")] = 0
    pictures: Annotated[bool, Field(description="Add each row's `curve` and `airmass`")] = False


class ExportQuery(ListQuery):
    """A list as a file."""

    limit: Annotated[int, Field(ge=1, le=MAX_ROWS, description="At most this many rows")] = MAX_ROWS
    format: Annotated[
        Literal["csv", "spreadsheet", "starlist", "tom"],
        Field(description="As `targets --format`. The starlist suits Keck and Lick"),
    ] = "csv"


class StatusQuery(Request):
    """The site and cuts for which an archive's `busiest_nights` are chosen."""


class SourceQuery(Request):
    """One source, as it was known by the end of the request's night. The cuts are not applied."""

    id: Annotated[Id, Field(description="survey:object_id, or the object_id alone")]
