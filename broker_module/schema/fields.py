"""Every field of a result and of a packet, with its type and meaning.

The Arrow and Avro schemas, the kernels' record, `Result`, `Packet` and the manual's table are all
made from these classes. A new `Number` in `FitFields` needs only the line that sets it on the
record. Subscribers hold older copies of the schema: add only optional fields, and change none.
"""

# No postponed annotations: they are read when the package loads, on Python 3.9 too.
from dataclasses import dataclass, make_dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Optional

from broker_module.schema.classes import CLASS_TABLE, TRANSIENTS

# How an exposure was measured. Where it was in several ways, the last of these is preferred.
KINDS = ("limit", "detection", "forced")
STATUSES = ("ok", "too_few_points", "solar_system", "not_transient", "failed")
FLAGS = (
    "few_detections",
    "one_band",
    "poor_fit",
    "at_limit",
    "likely_bogus",
    "stellar",
    "nuclear",
    "mixed_sign",
    "previously_active",
    "multiple_episodes",
    "peak_not_seen",
)
REDSHIFT_ORIGINS = (
    "user",
    "tns",  # the Transient Name Server's, from Fink
    "photometric",  # Legacy Surveys' at the source, from Fink
    "mangrove",  # a nearby galaxy's, from Fink
    "host",  # of the galaxy that was matched in the user's catalogue
)

Number = Optional[float]
Text = Optional[str]
LONG = "64 bits"  # marks an integer; the others have 32


@dataclass
class FittedParameter:
    """One parameter of a model other than the default."""

    name: Annotated[str, "The parameter, or baseline_ and a band"]
    value: Annotated[Number, "Its value, in the term's unit; nJy for a baseline"]
    error: Annotated[Number, "Its 1-sigma error, in the same unit"]


@dataclass
class BandPeak:
    """The fitted model's own maximum in one band."""

    band: Annotated[str, "The band"]
    mjd: Annotated[Number, "Time of the model's maximum in it, MJD; null if it has none"]
    flux: Annotated[Number, "The model's flux then, nJy, as observed, without any baseline"]


@dataclass
class ClassPeak:
    """The peak date if the source is of one class."""

    name: Annotated[str, f"The class: one of {', '.join(TRANSIENTS)}"]
    mjd: Annotated[Number, "Forecast time of the maximum if the source is of this class, MJD"]
    mjd_lo: Annotated[Number, "Start of its 68% interval, MJD"]
    mjd_hi: Annotated[Number, "End of its 68% interval, MJD"]


@dataclass
class OutlookPoint:
    """The forecast magnitude in one band on one date."""

    band: Annotated[str, "The band, observed yet or not"]
    mjd: Annotated[float, "The date, MJD; ascending within a band"]
    mag: Annotated[float, "Forecast magnitude then, AB mag as observed"]
    mag_lo: Annotated[float, "Bright end of its 68% interval, AB mag"]
    mag_hi: Annotated[float, "Faint end of its 68% interval, AB mag"]


@dataclass
class Photometry:
    """A light curve as measured: lists of equal length, with an item for each exposure."""

    mjd: Annotated[list[float], "Middle of each exposure, MJD (TAI), ascending"]
    band: Annotated[list[str], "Its band"]
    flux: Annotated[list[float], "Difference flux, or the 5-sigma limit, nJy"]
    flux_err: Annotated[list[float], "1-sigma error, or a fifth of the limit, nJy"]
    kind: Annotated[list[str], f"One of {', '.join(KINDS)}"]
    detected: Annotated[list[bool], "Whether the survey called it a detection"]
    distrusted: Annotated[Optional[list[bool]], "Whether the survey's quality flags distrust it"]
    template: Annotated[Optional[list[int]], "A number for the template subtracted; 0 if unknown"]


@dataclass(repr=False, eq=False)
class _FitAndPeak:
    """The first part of `FitFields`."""

    status: Annotated[str, f"One of {', '.join(STATUSES)}. Only ok has fitted values"]
    flags: Annotated[list[str], f"Any of {', '.join(FLAGS)}"]
    n_points: Annotated[int, "Number of exposures offered to the fit"]
    n_detections: Annotated[int, "Number of detections among them, of either sign"]
    n_rejected: Annotated[int, "Number set aside as wrong or as another episode"]

    # Read off the photometry
    first_detection_mjd: Annotated[Number, "First detection of the fitted episode, MJD"]
    last_limit_mjd: Annotated[Number, "Last non-detection before its night, MJD"]
    last_limit_mag: Annotated[Number, "5-sigma depth of that non-detection, AB mag"]
    mag: Annotated[Number, "Latest detection, AB mag as observed; null if its flux is negative"]
    rise_rate: Annotated[
        Number,
        "Brightening over the last two nights in one band, or over a later significant change, "
        "mag/day, negative when fading; "
        "with only one night, the least rate that the earlier limits allow",
    ]
    color: Annotated[Number, "g - r from the latest detections within 3 days of each other, mag"]
    color_mjd: Annotated[Number, "The date of those detections, MJD"]

    # The fit
    model: Annotated[str, "The terms and options that were fitted"]
    amplitude: Annotated[Number, "Bolometric amplitude, in units of flux_norm times 1e15 Hz"]
    amplitude_err: Annotated[Number, "1-sigma error of amplitude, in its unit"]
    t0: Annotated[Number, "Reference time of the rise and of the cooling, MJD"]
    t0_err: Annotated[Number, "1-sigma error of t0, days"]
    t_rise: Annotated[Number, "Rise time, days, positive"]
    t_rise_err: Annotated[Number, "1-sigma error of t_rise, days"]
    t_fall: Annotated[Number, "Fall time, days"]
    t_fall_err: Annotated[Number, "1-sigma error of t_fall, days"]
    temp_min: Annotated[Number, "Late temperature, K, observer frame"]
    temp_min_err: Annotated[Number, "1-sigma error of temp_min, K"]
    temp_delta: Annotated[Number, "Early minus late temperature, K; negative if the source warms"]
    temp_delta_err: Annotated[Number, "1-sigma error of temp_delta, K"]
    k_sig: Annotated[Number, "Time scale of the cooling, days"]
    k_sig_err: Annotated[Number, "1-sigma error of k_sig, days"]
    chi2: Annotated[Number, "Plain chi-square of the nights fitted, without the error floor"]
    flux_norm: Annotated[Number, "Largest r flux fitted (any band without r), nJy"]
    reduced_chi2: Annotated[Number, "Chi-square per degree of freedom, floored and capped"]
    temperature: Annotated[
        Number, "Fitted temperature when a colour was last measured, K, observer frame"
    ]
    temperature_err: Annotated[
        Number, "1-sigma error of temperature towards hotter, with what the bands leave open, K"
    ]
    temperature_mjd: Annotated[Number, "The date that temperature is for, MJD"]
    cooling_rate: Annotated[Number, "How fast the temperature is falling then, K/day"]
    peak_temperature: Annotated[
        Number, "Fitted temperature at the model's own maximum in g, K, observer frame"
    ]
    peak_temperature_err: Annotated[Number, "1-sigma error of peak_temperature, K"]
    dereddened: Annotated[bool, "Whether the fit allowed for Milky Way extinction"]
    parameters: Annotated[
        list[FittedParameter], "Every parameter of a model other than the default"
    ]

    # The forecast
    peak_mjd: Annotated[Number, "Forecast time of the maximum in rest-frame blue light, MJD"]
    peak_mjd_lo: Annotated[Number, "Start of its 68% interval, MJD"]
    peak_mjd_hi: Annotated[Number, "End of its 68% interval, MJD"]
    p_rising: Annotated[Number, "Probability that the maximum is still ahead, 0 to 1"]
    peak_mag: Annotated[
        Number, "Forecast maximum in the band that gets brightest, AB mag as observed"
    ]
    peak_mag_lo: Annotated[Number, "Bright end of its 68% interval, AB mag"]
    peak_mag_hi: Annotated[Number, "Faint end of its 68% interval, AB mag"]


# A `p_<name>` for each class. They sum to 1, but for any that the forecast was not trained for.
if TYPE_CHECKING:

    class _Probabilities:
        def __getattr__(self, probability: str) -> Number: ...

else:
    _Probabilities = make_dataclass(
        "_Probabilities",
        [
            (f"p_{entry.name}", Annotated[Number, f"Probability of {entry.meaning}"])
            for entry in CLASS_TABLE
        ],
        repr=False,
        eq=False,
    )


@dataclass(repr=False, eq=False)
class FitFields(_Probabilities, _FitAndPeak):
    """What a fit says of one light curve, through every interface: the fields above, then these."""

    class_peaks: Annotated[Optional[list[ClassPeak]], "The peak date for each class of transient"]
    outlook: Annotated[
        Optional[list[OutlookPoint]],
        "Magnitudes over the next 30 days, band by band, on a grid fine enough to interpolate",
    ]
    oddity: Annotated[
        Number, "Share of ordinary transients, at a like age, that look less strange, 0 to 1"
    ]
    oddity_reason: Annotated[Text, "What is odd, in a few words; null unless oddity is high"]
    forecast_version: Annotated[Text, "The forecast; null if none is trained for the model"]

    # Read off the model
    peak_blue_mjd: Annotated[
        Number, "The model's own maximum in g, or rest-frame B given a redshift, MJD"
    ]
    peak_blue_mjd_err: Annotated[Number, "Its 1-sigma error from the covariance, days"]
    peak_bolometric_mjd: Annotated[Number, "The model's own bolometric maximum, MJD"]
    band_peaks: Annotated[list[BandPeak], "The model's own maximum in each band measured"]
    peak_abs_mag: Annotated[
        Number, "Given a redshift: the model's maximum in rest-frame B, absolute AB mag"
    ]
    peak_luminosity: Annotated[Number, "Given a redshift: all the light at the g maximum, erg/s"]
    peak_radius: Annotated[Number, "Given a redshift: the black body's radius then, cm"]

    # What was known beforehand
    ebv: Annotated[Number, "Milky Way E(B-V) that the fit allowed for, mag; null if none"]
    redshift: Annotated[Number, "The redshift that the alert, the user or the host gave"]
    redshift_err: Annotated[Number, "Its 1-sigma error; null if it is exact or none was given"]
    redshift_origin: Annotated[Text, f"Where it came from: one of {', '.join(REDSHIFT_ORIGINS)}"]
    host_name: Annotated[Text, "The galaxy that was matched in the user's catalogue, if named"]
    host_offset_arcsec: Annotated[Number, "Distance to that galaxy, arcsec; null with no match"]
    known_class: Annotated[Text, "The class that the alert or the user gave, passed on"]


@dataclass(repr=False, eq=False)
class AlertFields:
    """Which alert a packet answers."""

    alert_id: Annotated[int, LONG, "ZTF's candid or Rubin's diaSourceId; never a float"]
    survey: Annotated[str, "The alert's survey, such as ztf or lsst"]
    object_id: Annotated[str, "The survey's name for the object"]
    ra: Annotated[float, "Right ascension of the alert, degrees, ICRS"]
    dec: Annotated[float, "Declination of the alert, degrees, ICRS"]
    mjd: Annotated[float, "Middle of the alert's exposure, MJD (TAI, as every MJD)"]
    band: Annotated[Text, "Band of that exposure, such as ztf_g; null if unknown"]
    matched_ids: Annotated[
        list[str], "Every survey:object_id whose photometry was joined, this one included, sorted"
    ]


@dataclass(repr=False)
class PacketFields(FitFields, AlertFields):
    """The alert's fields, then the fit's, then these."""

    real_bogus: Annotated[Number, "0 (bogus) to 1. ZTF's drb, else rb; Rubin's reliability"]
    star_score: Annotated[Number, "0 (galaxy) to 1, for the nearest catalogued source"]
    nearest_source_arcsec: Annotated[Number, "Distance to that source, arcsec"]
    reference_mag: Annotated[Number, "Nearest source in the reference image, AB mag"]
    reference_arcsec: Annotated[Number, "Distance to that source in the reference image, arcsec"]
    earliest_mjd: Annotated[Number, "The survey's own first detection at this place, MJD"]
    n_earlier: Annotated[Number, "Number of detections that the survey counts at this place"]
    known_star: Annotated[Optional[bool], "Whether the alert's broker found a catalogued star here"]
    artefact: Annotated[Optional[bool], "Whether the survey's flags distrust the alert's detection"]
    public: Annotated[Optional[bool], "False if the packet holds any private photometry"]
    n_bad_rows: Annotated[int, "Number of the alert's rows that were unusable"]
    software_version: Annotated[str, "The release of rainbow-broker that made it"]
    observed_at: Annotated[Optional[datetime], "The alert's mjd as a time, UTC, to the millisecond"]
    processed_at: Annotated[datetime, "When the packet was made, UTC, to the millisecond"]
    photometry: Annotated[Photometry, "The joined history as measured, before cleaning"]
