import numpy as np


class Field:
    def __init__(self, evaluate):
        self.evaluate = evaluate

    def __add__(self, other):
        return Field(lambda x: self.evaluate(x) + other.evaluate(x))

    def __pow__(self, other):
        return Field(lambda x: np.power(self.evaluate(x), other.evaluate(x)))


def coordinate():
    return Field(lambda x: x)


def constant(value):
    return Field(lambda x: np.full_like(x, value))


def root(field):
    return field ** constant(0.5)


def magnitude(field):
    return Field(lambda x: abs(field.evaluate(x)))
