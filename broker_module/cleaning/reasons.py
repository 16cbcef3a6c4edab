"""Why a point is left out of the fit. Kernels hold a reason as its position in REASONS."""

REASONS = (
    None,
    "no usable value",
    "distrusted by the survey",
    "a repeat of another point",
    "far from the night's other exposures",
    "a limit that detections contradict",
    "a lone spike",
    "a lone dip",
    "part of another episode",
    "long before or after the episode",
    "thinned from a long tail",
    "far from the model",
    "ultraviolet, and fainter than a black body",
)
(
    USED,
    UNUSABLE,
    DISTRUSTED,
    REPEAT,
    ODD_EXPOSURE,
    FALSE_LIMIT,
    SPIKE,
    DIP,
    OTHER_EPISODE,
    OUT_OF_REACH,
    THINNED,
    OFF_MODEL,
    ULTRAVIOLET,
) = range(len(REASONS))
