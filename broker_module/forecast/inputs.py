"""What the two networks are told. To add a feature, name it here, compute it, and retrain.

Forecast files find their inputs by these names, and ignore the others: if a meaning or a scale
changes, so must the name. Only differences of times enter, and bands only as colours, which here
means ln(wavelength / 6000 Å). No known class enters. What is not known is 0.
"""

from __future__ import annotations

from broker_module.forecast.outputs import DAYS, SUMMARY
from broker_module.forecast.quantities import Quantity, Table

# The local trends of `trends.py`: where each is centred, and how far it looks.
TRENDS = ("days", "weeks", "start", "top", "rise", "fall", "shoulder", "tail")
PARAMETERS = tuple(map(str, range(2, 8)))  # the solver's coordinates after the amplitude and t0
ENDS = ("first", "last")  # detection
_DAYS = 0.2

# fmt: off
FEATURES = Table(
    # The detections
    Quantity("duration", "days", "From the first detection to the last", _DAYS),
    Quantity("since_brightest", "days", "From the brightest detection to the last", _DAYS),
    Quantity("until_brightest", "days", "From the first detection to the brightest", _DAYS),
    Quantity("sampling", "", "Geometric mean of the numbers of detections and of their nights"),
    Quantity("widest_gap", "days", "Longest time between detections", _DAYS),
    Quantity("gap_before_brightest", "days", "From the night before the brightest", _DAYS),
    Quantity("gap_after_brightest", "days", "To the night after the brightest", _DAYS),
    Quantity("brightness", "ln", "Brightest flux over 20,000 nJy", 0.2),
    Quantity("brightest_error", "", "Its relative error", 30),
    Quantity("growth", "", "Brightest flux over the first, less 1", 3),
    Quantity("decline", "", "Brightest flux over the last, less 1", 3),
    Quantity("mean_color", "ln", "Weighted mean colour of the detections"),
    Quantity("blue_reach", "ln", "From the bluest band detected to the mean"),
    Quantity("red_reach", "ln", "From the mean to the reddest band detected"),
    Quantity("brightest_color", "ln", "From the mean to the brightest detection's band"),
    Quantity("contrast", "", "Faintest that the source surely was, over its brightest", 2),

    # The non-detections
    Quantity("seen_quiet", "0 or 1", "Whether a useful one precedes the first detection"),
    Quantity("quiet_lag", "days", "From the last of those to the first detection, or 60", _DAYS),
    Quantity("dark_lag", "days", "The same, for one under half that detection's flux", _DAYS),
    Quantity("quiet_depth", "", "The last one's ceiling over that detection's flux", 10),
    Quantity("least_pace", "1/day", "Slowest rise of the flux's root that they allow", 30),
    Quantity("glimmer", "days", "From a 2.5-sigma flux to the first detection", _DAYS),
    Quantity("since_detection", "days", "From the last detection to the last night fitted", _DAYS),
    Quantity("drop", "", "Lowest ceiling since then, over that detection's flux"),

    # Changes from night to night, which are all that there is of a trend at first
    Quantity("rise_rate", "mag/day", "The field of that name", 5),
    Quantity("has_step", "0 or 1", "Whether the last detection's band had an earlier one"),
    Quantity("step", "mag", "How much brighter than that the last one is", 5),
    Quantity("step_days", "days", "The time between them", 1),
    Quantity("step_error", "mag", "The error of the step", 10),
    Quantity("last_color", "ln", "The colour of the last detection's band", 3),
    Quantity("own_limit", "ln", "First detection over the last ceiling in its band, if any", 2),
    Quantity("own_limit_lag", "days", "From that ceiling to the first detection, or 60", 0.5),
    Quantity("sure_rise", "ln/day", "Quickest rise in a band, on the opening nights", 5),
    Quantity("sure_fade", "ln/day", "Quickest fade there, from one detection to the next", 20),
    Quantity("sure_vanishing", "ln/day", "The same, to a non-detection", 10),
    Quantity("sharpest_drop", "sigma/day", "Most significant fade there", 1),
    Quantity("has_night_color", "0 or 1", "Whether two bands detected it that night", 1, (ENDS,)),
    Quantity("night_color", "", "Slope of ln flux against colour that night", 1, (ENDS,)),
    Quantity("night_color_bound", "", "The slope that a non-detection demands", 1, (ENDS,)),

    # The local trends
    Quantity("trend_level", "ln", "Flux over the brightest", 2, (TRENDS,)),
    Quantity("trend_slope", "ln per 10 days", "Its slope", 2, (TRENDS,)),
    Quantity("trend_bend", "ln per (10 days)^2", "Its curvature", 2, (TRENDS,)),
    Quantity("trend_color", "ln per 0.3 of colour", "How much brighter redward", 2, (TRENDS,)),
    Quantity("trend_reddening", "the same per 10 days", "How fast that grows", 2, (TRENDS,)),
    Quantity("trend_slope_variance", "", "Variance of trend_slope", 1000, (TRENDS,)),
    Quantity("trend_bend_variance", "", "Variance of trend_bend", 1000, (TRENDS,)),
    Quantity("trend_color_variance", "", "Variance of trend_color", 1000, (TRENDS,)),

    # The fitted model. Its peak is the mean of its peaks in the bands measured.
    Quantity("peak_after_last", "days", "From the last detection to the model's peak", _DAYS),
    Quantity("peak_after_first", "days", "From the first detection to it", _DAYS),
    Quantity("peak_after_brightest", "days", "From the brightest detection to it", _DAYS),
    Quantity("peak_after_vertex", "days", "From the top of the local parabola to it", 3 * _DAYS),
    Quantity("peak_after_blue", "days", "From its peak in the bluest band to it", 3 * _DAYS),
    Quantity("peak_after_bolometric", "days", "From its bolometric peak to it", _DAYS),
    Quantity("peak_excess", "", "Its peak flux over the brightest detection's, less 1", 2),
    Quantity("peak_error", "days", "1-sigma error of its peak in g", 5),
    Quantity("reduced_chi2", "", "The field of that name", 5),
    Quantity("temperature", "K", "Its temperature at the last exposure", 1 / 2000),
    Quantity("cooling", "1/day", "How fast that is falling, relative to itself", 100),
    Quantity("t0_after_peak", "days", "From its peak to t0", _DAYS),
    Quantity("t0_variance", "days^2", "Variance of t0", 100),
    Quantity("parameter", "the solver's", "A parameter of its terms", 1, (PARAMETERS,)),
    Quantity("parameter_variance", "", "Variance of that parameter", 100, (PARAMETERS,)),
    Quantity("recent_residual", "mag", "The last few days' detections less the model", 20),
    Quantity("model_offset", "mag", "How far the model was moved to meet the last nights", 2),
    Quantity("roughness", "mag", "Mean change of that residual between detections", 20),
    Quantity("scatter", "", "Mean change within a band, in units of its errors", 2),

    # What cleaning found
    Quantity("mixed_sign", "0 or 1", "The flag of that name"),
    Quantity("recurrent", "0 or 1", "Flagged both multiple_episodes and previously_active"),
    Quantity("unused_share", "", "Share of the detections not fitted, two strays aside", 5),

    # The surroundings
    Quantity("has_latitude", "0 or 1", "Whether the position is known"),
    Quantity("near_plane", "", "1 in the Galactic plane, 1/2 at 10 degrees from it", 3),
    Quantity("ebv", "mag", "E(B-V) that the fit allowed for", 10),
    Quantity("has_catalog", "0 or 1", "Whether the nearest catalogued source is known"),
    Quantity("on_catalog_source", "", "1 on that source, 1/2 at an arcsecond from it"),
    Quantity("on_star", "", "The same, times its star score"),
    Quantity("has_reference", "0 or 1", "Whether the nearest source in the template is known"),
    Quantity("on_reference", "", "1 on that source, 1/2 at half an arcsecond from it"),
    Quantity("over_reference", "mag", "How much brighter than it the source got, if near it", 0.5),
    Quantity("has_past", "0 or 1", "Whether the survey says when it first saw the source"),
    Quantity("past_days", "days", "From then to the episode's first detection", 1 / 100),
    Quantity("past_detections", "", "The survey's count of detections over ours, less 1", 0.2),
    Quantity("known_star", "0 or 1", "Whether the alert's broker found a star here"),

    # The distance. Absolute magnitudes count from -19, upwards for the more luminous.
    Quantity("has_redshift", "0 or 1", "Whether a redshift is given"),
    Quantity("log_redshift", "ln", "The redshift over 0.05"),
    Quantity("redshift_error", "", "Its 1-sigma error; 0 if it is exact", 50),
    Quantity("sureness", "", "1 for an exact distance, 1/2 for one that is sure to 0.5 mag"),
    Quantity("luminosity", "mag", "Absolute magnitude of the brightest detection"),
    Quantity("sure_luminosity", "mag", "The same, times the sureness"),
    Quantity("sure_last_luminosity", "mag", "The same for the last detection"),
    Quantity("sure_peak_luminosity", "mag", "The same for the model's peak in rest-frame B"),
)

# A residual is a detection's magnitude less the model's. Weights are inverse variances.
BAND_FEATURES = Table(
    Quantity("summary", "", "The curve network's outputs of that name", 1, (SUMMARY,)),
    Quantity("color", "ln", "The band's colour", 3),
    Quantity("color_gap", "ln", "From the nearest band detected lately to it", 5),
    Quantity("count", "", "Number of its detections among the latest 24", 0.3),
    Quantity("age", "days", "Since its last detection, or 60", _DAYS),
    Quantity("silence", "days", "Since the last detection in any band", _DAYS),
    Quantity("last_residual", "mag", "Residual of its last detection", 10),
    Quantity("last_error", "mag", "That detection's error", 10),
    Quantity("previous_residual", "mag", "Residual of the one before", 10),
    Quantity("recent_residual", "mag", "Its mean residual over the last few days", 10),
    Quantity("recent_weight", "1/mag^2", "That mean's weight", 0.01),
    Quantity("slow_residual", "mag", "Its mean residual over the last two weeks", 10),
    Quantity("slow_weight", "1/mag^2", "That mean's weight", 0.01),
    Quantity("others_residual", "mag", "Nearby bands' mean residual over the last few days", 10),
    Quantity("others_weight", "1/mag^2", "That mean's weight", 0.01),
    Quantity("scatter", "", "The curve network's feature of that name", 2),
    Quantity("noise", "mag", "That, times the mean error of its detections", 10),
    Quantity("twins", "", "Share of its detections that are in another survey's like band", 3),
    Quantity("fading", "mag", "From the brightest detection to the magnitude now"),
    Quantity("headroom", "mag", "From that magnitude to 5 times the least recent error", 0.5),
    Quantity("change", "mag", "The model's change from now until then", 2, (DAYS,)),
)
# fmt: on
