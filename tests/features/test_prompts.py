import pytest

from shunt.features.prompts import is_correction, word_count


@pytest.mark.parametrize(
    "prompt",
    [
        "No, that\u2019s wrong.",
        "THAT DIDNT WORK",
        "Wrong file.",
        "I ran it again and it still crashes",
        "You broke the login page",
        "This is not what I asked for",
        "Same error",
        "The tests still fail",
        "No. Wrong approach.",
        "Nope, doesn't work",
        "It didn't compile",
        "I clicked it. Nothing happens.",
        f"{'at frame 7 ' * 200}\nStill failing.",
    ],
)
def test_a_correction(prompt):
    assert is_correction(prompt)


@pytest.mark.parametrize(
    "prompt",
    [
        "What's wrong with the SSH setup?",
        "Fix the wrong total on the invoice page",
        "Deploy it. If it doesn't work, roll back.",
        "Which tests are still failing?",
        "Is it still broken on Windows?",
        'Change the message to "that is incorrect"',
        "Add this:\n```\n# this is wrong on leap days\n```",
        "> it doesn't work\nDraft a reply to this user",
        "Add a retry for uploads that did not work",
        "Write a commit message. Nothing changed in the API.",
        "Same problem exists in billing.py, so apply the fix there too",
        "Thanks. I still have the old branch, delete it",
        "Validate the form. Wrong dates get an error.",
        "Raise the same error for empty input",
        "The distill fails on large models",
        f"Implement this. {'step ' * 100} Before, that didn't work. {'x ' * 99}",
    ],
)
def test_no_correction(prompt):
    assert not is_correction(prompt)


def test_own_phrases_are_text_in_any_script():
    assert is_correction("这个不对啊", ["不对"])
    assert not is_correction("anything", [".*", "^", "("])


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("yes, go on", True),
        ("Looks good to me, please commit and push.", True),
        ("oui", True),
        ("yes, option 2", True),
        ("debug this", False),
        ("Add logging", False),
        ("ok, now fix the login bug", False),
    ],
)
def test_a_go_ahead(prompt, expected):
    assert (word_count(prompt) == 0) == expected
