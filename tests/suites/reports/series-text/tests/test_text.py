import pytest
import series
from series import Hermite, Legendre


class TestFancy:
    @pytest.fixture(autouse=True)
    def style(self):
        series.use_style("fancy")

    def test_hermite(self):
        assert str(Hermite(1, 2)) == "1 H\u2080 + 2 H\u2081"

    def test_empty(self):
        assert str(Legendre()) == ""


class TestPlain:
    @pytest.fixture(autouse=True)
    def style(self):
        series.use_style("plain")

    def test_hermite(self):
        assert str(Hermite(1, 2)) == "1 H_0 + 2 H_1"

    def test_legendre(self):
        assert str(Legendre(5)) == "5 P_0"


def test_switching_styles():
    value = Legendre(4, 7)
    series.use_style("plain")
    assert str(value) == "4 P_0 + 7 P_1"
    series.use_style("fancy")
    assert str(value) == "4 P\u2080 + 7 P\u2081"


def test_negative_weights():
    Legendre.fancy = False
    assert str(Legendre(-1, -2)) == "-1 P_0 + -2 P_1"
