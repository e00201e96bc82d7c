"""Wavelengths are in ångströms unless a name says otherwise."""


def to_nanometres(wavelength):
    return wavelength / 10
