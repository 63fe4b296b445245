"""Charts as inline SVG, drawn by pygal and styled by the page's own style sheet.

Each is drawn for a wide and a narrow screen, since scaling one would scale its text too.
"""

import math
import sys
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import pygal
from markupsafe import Markup
from pygal.etree import etree

from shunt.amounts import dollars
from shunt.reports.intervals import Estimate

# pygal adds an import hook for its maps, in an outdated form that breaks other tools' imports.
sys.meta_path[:] = [each for each in sys.meta_path if not isinstance(each, pygal.PluginImportFixer)]

# pygal only reserves room by these sizes, and too little for a wide font of 12 pixels.
_STYLE = pygal.style.Style(label_font_size=14, major_label_font_size=14, title_font_size=14)
_PIXELS_PER_LABEL = 80
_LETTER_PIXELS, _LINE_PIXELS = 9, 14
# A few tasks can give an interval so wide that, drawn whole, it would put every dot in one place.
_MAX_COST_SPREAD = 3
# Beyond this the baseline is as good as free, and no axis suits.
_MAX_COST_RATIO = 1e6


class Series(NamedTuple):
    name: str
    css_class: str
    values: Sequence[float]


class Point(NamedTuple):
    """An arm against its baseline."""

    label: str
    cost_ratio: Estimate
    # A difference of two shares.
    quality: Estimate


def spending_chart(labels: Sequence[str], series: Sequence[Series], description: str) -> Markup:
    def style_bars(svg: Any) -> Any:
        for number, each in enumerate(series):
            bars = svg.find(f".//g[@class='series serie-{number} color-{number}']/g")
            bars.set("class", each.css_class)
            bars[:] = [bar for bar, usd in zip(bars, each.values, strict=True) if usd]
        return svg

    def draw(width: int) -> Any:
        every = math.ceil(len(labels) * _PIXELS_PER_LABEL / width)
        highest = max(map(sum, zip(*(each.values for each in series), strict=True)), default=0)
        chart = pygal.StackedBar(
            x_labels=[label if at % every == 0 else "" for at, label in enumerate(labels)],
            y_labels=_ticks(0, highest or 1),
            value_formatter=lambda usd: (
                f"${usd:,.2f}" if usd % 1 and round(usd, 2) == usd else f"${usd:,.10g}"
            ),
            **_options(width, 300),
        )
        for each in series:
            bars = [
                {"value": usd, "label": f"{label}, {each.name}: {dollars(usd)}"}
                for label, usd in zip(labels, each.values, strict=True)
            ]
            chart.add(each.name, bars)
        return chart.add_xml_filter(style_bars)

    return _at_both_widths(draw, 820, description)


def trade_off_chart(points: Sequence[Point], baseline: str, quality: str) -> Markup:
    """Cost against quality, with a line for each 95% interval. `baseline` labels the origin."""
    known = [p for p in points if None not in (p.cost_ratio.estimate, p.quality.estimate)]
    shown = [point for point in known if (point.cost_ratio.estimate or 0) < _MAX_COST_RATIO]
    costliest = max([1, *(point.cost_ratio.estimate or 0 for point in shown)])
    widest = max([costliest, *(point.cost_ratio.high or 0 for point in shown)])
    gains = [5, -5, *(y * 100 for point in shown for y in point.quality[:3] if y is not None)]
    across = _ticks(0, min(widest * 1.05, costliest * _MAX_COST_SPREAD))
    up, edge = _ticks(min(gains), max(gains)), across[-1]

    def draw(width: int) -> Any:
        chart = pygal.XY(
            x_labels=across,
            x_labels_major=[1],
            y_labels=up,
            y_labels_major=[0],
            xrange=(0, edge),
            range=(up[0], up[-1]),
            x_value_formatter="{:g}x".format,
            value_formatter=lambda gain: f"{gain:+g}" if gain else "0",
            x_title=f"Cost, where {baseline} is 1x",
            y_title=quality,
            dots_size=5,
            **_options(width, 360),
        )
        hollow = {"class": "baseline", "r": 7}
        chart.add("", [{"value": (1, 0), "label": baseline, "node": hollow}])
        for label, cost, (gain, low, high, _) in shown:
            x, y = cost.estimate, (gain or 0) * 100
            chart.add("", [{"value": (x, y), "label": label}])
            if cost.low is not None and cost.high is not None:
                chart.add("", [(cost.low, y), (min(cost.high, edge), y)], show_dots=False)
                if cost.high > edge:
                    chart.add("", [{"value": (edge, y), "label": "goes on →", "node": {"r": 0}}])
            if low is not None and high is not None:
                chart.add("", [(x, low * 100), (x, high * 100)], show_dots=False)
        return chart.add_xml_filter(lambda svg: _label_dots(svg, chart.view.width))

    description = f"Cost against: {quality}. The tables have the same figures."
    return _at_both_widths(draw, 520, description) if shown else Markup()


def _label_dots(svg: Any, plot_width: float) -> Any:
    """pygal puts each label in the same corner, so those of close dots cover each other."""
    dots = svg.findall(".//g[@class='dots']")
    centres = [[float(dot.find("circle").get(axis)) for axis in ("cx", "cy")] for dot in dots]
    # The middle and the width of each dot, and of each label so far.
    taken = [(x, y, 10) for x, y in centres]

    def is_free(x: float, y: float, width: float) -> bool:
        return width / 2 <= x <= plot_width - width / 2 and not any(
            abs(x - other_x) < (width + other_width) / 2 and abs(y - other_y) < _LINE_PIXELS - 1
            for other_x, other_y, other_width in taken
        )

    for dot, (x, y) in zip(dots, centres, strict=True):
        label = dot.findtext("desc[@class='label']")
        width = len(label) * _LETTER_PIXELS
        corners = [
            (x + side * (distance - 7 + width / 2), y + down * distance)
            for distance, side, down in product(range(_LINE_PIXELS, 90, 7), (1, -1), (1, -1))
        ]
        at_x, at_y = next((at for at in corners if is_free(*at, width)), corners[0])
        taken.append((at_x, at_y, width))
        if (at_x, at_y) not in corners[:4]:
            leader = f"M{x:.1f} {y:.1f}L{at_x:.1f} {at_y:.1f}"
            etree.SubElement(dot, "path", {"class": "leader", "d": leader})
        place = {"class": "label", "x": f"{at_x:.1f}", "y": f"{at_y + 4:.1f}"}
        etree.SubElement(dot, "text", place).text = label
    return svg


def _options(width: int, height: int) -> dict[str, Any]:
    return {
        "width": width,
        "height": height,
        "style": _STYLE,
        "margin": 4,
        "margin_top": 10,
        "margin_right": 18,
        "show_legend": False,
        "truncate_label": -1,
        "no_data_text": "",
    }


def _ticks(low: float, high: float) -> list[float]:
    """A few round figures around the range. pygal's own stop short of the highest value."""
    rough = (high - low) / 5
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return [round(n * step, 12) for n in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _at_both_widths(draw: Callable[[int], Any], wide: int, description: str) -> Markup:
    sizes = (("wide", wide), ("narrow", 340))
    return Markup().join(_inline(draw(width), size, description) for size, width in sizes)


def _inline(chart: Any, size: str, description: str) -> Markup:
    """The security policy allows no style of pygal's, and its notes are for a script of its own."""
    svg = chart.render_tree()
    for parent in list(svg.iter()):
        for child in list(parent):
            if (child.tag, child.get("class")) == ("desc", "label"):
                child.tag = "title"
            elif child.tag not in ("g", "path", "rect", "circle", "text") or child.get("style"):
                parent.remove(child)
    svg.attrib.clear()
    svg.attrib.update(
        {
            "viewBox": f"0 0 {chart.config.width} {chart.config.height}",
            "class": f"chart {size}",
            "role": "img",
            "aria-label": description,
        }
    )
    return Markup(etree.tostring(svg, encoding="unicode"))
