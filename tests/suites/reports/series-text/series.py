class Expansion:
    fancy = True
    letter = "?"

    def __init__(self, *weights):
        self.weights = weights

    def term(self, degree):
        index = str(degree).translate(str.maketrans("0123", "\u2080\u2081\u2082\u2083"))
        return f"{self.letter}{index}" if self.fancy else f"{self.letter}_{degree}"

    def __str__(self):
        return " + ".join(f"{weight} {self.term(degree)}" for degree, weight in enumerate(self.weights))


class Legendre(Expansion):
    letter = "P"


class Hermite(Expansion):
    letter = "H"


def use_style(name):
    Expansion.fancy = {"plain": False, "fancy": True}[name]
