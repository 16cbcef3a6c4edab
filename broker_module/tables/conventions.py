"""What a user can say about a table that the table does not say itself."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from broker_module.errors import InputError
from broker_module.photometry import DETECTION_SNR
from broker_module.tables.bands import SURVEYS, survey_named
from broker_module.tables.columns import ROLES
from broker_module.tables.quantities.units import scale_of


@dataclass(frozen=True)
class Conventions:
    """Each field is the option of `rainbow-broker fit` that has its name."""

    survey: str | Sequence[str] = ()  # whose bands the bare labels are
    # label -> band, or '' to leave it out; or the one band of all rows
    band: Mapping[str, str] | str = field(default_factory=dict)
    skip_unknown_bands: bool = False
    column: Mapping[str, str] = field(default_factory=dict)  # role -> column, or '' for none
    skip_column: str | Sequence[str] = ()  # not to be read, whatever it seems to say
    where: Mapping[str, str] = field(default_factory=dict)  # column -> the values to keep
    mjd_range: tuple[float, float] | None = None  # the rows to keep
    time_offset: float | None = None  # added to the times, it gives MJD
    zp: float | None = None
    flux_unit: str | None = None
    mag_system: str | None = None  # ab or vega
    vega_offset: Mapping[str, float] = field(default_factory=dict)  # band -> AB minus Vega
    limit_sigma: float = DETECTION_SNR
    name: str | None = None  # of the object, in a table without a column of ids
    metadata: str | Path | None = None  # a table with a row for each object
    redshift: float | None = None  # of every object
    redshift_err: float | None = None
    ebv: float | None = None
    dust_map: str | Path | None = None  # the fine map's folder, or none

    def __post_init__(self) -> None:
        if unknown := [role for role in self.column if role not in ROLES]:
            role = unknown[0]
            raise InputError(f"no column plays the role {role!r}: choose from {', '.join(ROLES)}")
        if not isinstance(self.band, (Mapping, str)):
            raise InputError("beside a table, band is one band's name, or a dict of labels")
        if "" in self.surveys:
            raise InputError(
                f"--survey takes {', '.join(SURVEYS)}; give other passbands with --passband"
            )
        if self.zp is not None and self.flux_unit:
            raise InputError("give --zp or --flux-unit, not both")
        if self.flux_unit and math.isnan(scale_of(self.flux_unit).zero_point):
            raise InputError("--flux-unit takes nJy, uJy, mJy, Jy or FLUXCAL; else give --zp")
        if (self.mag_system or "ab").lower() not in ("ab", "vega"):
            raise InputError("--mag-system takes ab or vega")
        if self.ebv is not None and self.dust_map:
            raise InputError("give --ebv or --dust-map, not both")
        numbers = (self.zp, self.time_offset, self.limit_sigma, *self.vega_offset.values())
        if not all(math.isfinite(number or 0) for number in numbers) or self.limit_sigma <= 0:
            raise InputError("zero points and offsets must be finite, and --limit-sigma positive")

    @property
    def surveys(self) -> list[str]:
        names = [self.survey] if isinstance(self.survey, str) else self.survey
        return [survey_named(name) or "" for name in names]

    @property
    def columns_named(self) -> list[str]:
        return [*filter(None, self.column.values()), *self.where]
