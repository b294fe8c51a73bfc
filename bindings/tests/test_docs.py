from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("page", "language", "example"),
    [
        ("README.md", "java", "spring-boot/src/test/java/billing/BillingTest.java"),
        ("docs/go.md", "go", "go/checkout_test.go"),
        ("docs/jvm.md", "java", "junit/src/test/java/CheckoutTest.java"),
        ("docs/node.md", "js", "node/checkout.test.js"),
        ("docs/python.md", "python", "python/test_billing.py"),
    ],
)
def test_a_page_first_shows_the_example_that_is_run(page, language, example):
    shown = (ROOT / page).read_text().partition(f"```{language}\n")[2].partition("```")[0]

    assert shown
    assert shown in (ROOT / "examples" / example).read_text()
