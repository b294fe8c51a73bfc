from pathlib import Path

TESTS = Path(__file__).parent


def test_the_manual_shows_the_example_that_is_run():
    manual = (TESTS / "../../docs/python.md").read_text()

    assert (TESTS / "test_billing.py").read_text() in manual
