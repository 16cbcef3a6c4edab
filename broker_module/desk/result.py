"""One curve's fit, as `fit` returns it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from broker_module.results.curve import FittedCurve

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result(FittedCurve):
    """The fit and forecast of one light curve.

    Each of the packet's fields from `status` to `known_class` is an attribute, None where null.
    """

    def plot(self, **options: Any) -> Figure:
        """Draw the points, the model, the forecast, the classes and the temperature.

        Parameters
        ----------
        **options
            ``title``; ``magnitudes=True`` for AB magnitudes in place of µJy; ``mjd_range``, the
            first and last date to show; ``figure``, an empty one to draw on.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from broker_module.plotting.light_curve import plot_result  # matplotlib is an extra

        return plot_result(self, **options)
