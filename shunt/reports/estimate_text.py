"""An estimate and its interval, as two cells of a table."""

from collections.abc import Callable

from shunt.reports.intervals import Estimate


def ratio_cells(figure: Estimate) -> tuple[str, str]:
    return _cells(figure, "{:.3g}x".format if (figure.high or 0) > 100 else "{:.2f}x".format)


def difference_cells(figure: Estimate) -> tuple[str, str]:
    estimate, interval = _cells(figure, lambda share: f"{share * 100:+z.0f}")
    unit = "point" if estimate in ("+1", "-1") else "points"
    return estimate if figure.estimate is None else f"{estimate} {unit}", interval


def _cells(figure: Estimate, written: Callable[[float], str]) -> tuple[str, str]:
    estimate = "unknown" if figure.estimate is None else written(figure.estimate)
    if figure.low is None or figure.high is None:
        return estimate, ""
    return estimate, f"({written(figure.low)} to {written(figure.high)})"
