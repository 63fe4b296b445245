"""No file gives a traceback, and the way that an editor saved it does not change its meaning."""

import tomllib
from pathlib import Path

import pytest
import tomlkit
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shunt.cli.check import description_lines
from shunt.config.describe import describe
from shunt.config.document import built_in_text
from shunt.config.problems import ProblemLocator
from tests.support.fuzz import examples, places

EXAMPLES = [file.read_text() for file in sorted(Path(__file__).parents[2].glob("examples/*.toml"))]
ODD = ["", "judge", "claude-auto", "${", "${file:\0}", "${file:~nobody-here}", "x" * 5000, "\0"]
VALUES = st.recursive(
    st.sampled_from([*ODD, 0, -1, 10**400, True]) | st.floats() | st.dates() | st.text(max_size=9),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(ODD), inner),
    max_leaves=3,
)
reusing_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def assert_explained(result):
    assert result.table or result.at("error")
    if result.table:
        assert "Prompts go to" in description_lines(describe(result.table))
    lines = ProblemLocator(result.text)
    assert all(1 <= lines.line_of(p) <= result.text.count("\n") + 1 for p in result.problems)


@pytest.mark.fuzz
@settings(reusing_fixtures, max_examples=examples(300))
@given(st.sampled_from(EXAMPLES), st.data())
def test_any_value_in_any_place(loaded, example, data):
    document = tomllib.loads(example)
    everywhere = list(places(document))
    for index in data.draw(st.sets(st.integers(0, len(everywhere) - 1), min_size=1, max_size=3)):
        holder, key = everywhere[index]
        holder[key] = data.draw(VALUES)
        if isinstance(holder, dict) and data.draw(st.integers(0, 4)) == 4:
            del holder[key]
    assert_explained(loaded(tomlkit.dumps(document)))


@reusing_fixtures
@given(st.sampled_from(EXAMPLES), st.integers(0, 900), st.binary(max_size=4))
def test_a_file_cut_anywhere(loaded, example, length, junk):
    assert_explained(loaded(example.encode()[:length] + junk))


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", " \t\n\n"),
        str.strip,
    ],
)
def test_harmless_differences(loaded, saved):
    assert describe(loaded(saved(built_in_text())).table) == describe(loaded(built_in_text()).table)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (built_in_text().encode("utf-16"), "save it as UTF-8"),
        ("# café".encode("cp1252"), "save it as UTF-8"),
        (built_in_text()[:-5], "where the file ends"),
    ],
    ids=["utf-16", "cp1252", "cut"],
)
def test_harmful_differences_name_their_cause(loaded, data, cause):
    (problem,) = loaded(data).problems
    assert cause in problem.message
