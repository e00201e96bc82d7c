"""Finds the option or the variable by which a suite chooses its device, so that a CUDA cell uses its card."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from benchgrid.adopt.init.repository import Repository
from benchgrid.adopt.init.suites import DraftSuite

_OPTION = re.compile(
    r"""addoption\(\s*(?:["']-\w["'],\s*)?["'](--[\w-]+)["']((?:(?!addoption).){0,400})""", re.DOTALL
)
_VARIABLE = re.compile(r"""(?:environ(?:\.get\(|\[)|getenv\()\s*["']([A-Z][A-Z0-9_]*)["']""")
_NAMES_DEVICE = re.compile(r"(?i)(--)?((?!cuda)[a-z0-9]+[-_])*(?<!visible_)devices?")
_TURNS_ON = re.compile(r"(?i)(--)?([a-z0-9]+[-_])*?((run|use|with|test|enable)[-_]?)?(cuda|gpu)([-_]tests?)?")
_TURNS_OFF = re.compile(r"(?i)(^|[-_])(no|skip|disable|without|force|num|n)[-_]")
_MENTIONS_GPU = re.compile(r"(?i)cuda|gpu|accelerat")


@dataclass(frozen=True)
class DeviceSwitch:
    """An option of pytest, or a variable."""

    name: str
    on_gpu: str | None
    """Its value for the GPU. An option that takes none has None."""
    on_cpu: str | None = None
    """Its value for the CPU, or None to leave it out."""

    def changes(self, *, has_gpu: bool) -> dict[str, Any]:
        """Returns the keys of a value of the `cuda` axis."""
        value = self.on_gpu if has_gpu else self.on_cpu
        if not (value or has_gpu):
            return {}
        if self.name.startswith("--"):
            return {"args": f"{self.name}={value}" if value else self.name}
        return {"env": {self.name: value}}

    def take_from(self, suite: DraftSuite) -> None:
        """Removes the CI's own choice, which would overrule the axis."""
        suite.env.pop(self.name, None)
        kept, words = [], iter(suite.args)
        for word in words:
            if word == self.name and self.on_gpu:
                next(words, None)  # Its value is the next word.
            elif word.partition("=")[0] != self.name:
                kept.append(word)
        suite.args = kept


def device_switch(repository: Repository, paths: Sequence[str]) -> DeviceSwitch | None:
    """Returns the switch of the tests at some paths. One that names the device goes before one that turns it on."""
    conftests = [file for file in repository.python_files if file.rpartition("/")[2] == "conftest.py"]
    found = []
    for file in dict.fromkeys([*conftests, *repository.python_files_in(paths)]):
        text = repository.read(file)
        gpu = (
            "gpu"
            if re.search(r"""["']gpu["']""", text) and not re.search(r"""["']cuda["':]""", text)
            else "cuda"
        )
        for name, rest in _OPTION.findall(text):
            is_flag = "store_true" in rest
            if _names_device(name, text) and not is_flag:
                found.append(DeviceSwitch(name, gpu, "cpu"))
            elif is_flag and _turns_on(name):
                found.append(DeviceSwitch(name, None))
        for name in _VARIABLE.findall(text):
            if _names_device(name, text):
                found.append(DeviceSwitch(name, gpu, "cpu"))
            elif _turns_on(name):
                found.append(DeviceSwitch(name, "1"))
    return min(found, key=lambda switch: (not switch.on_cpu, not switch.name.startswith("--")), default=None)


def _names_device(name: str, text: str) -> bool:
    """Checks that a name is for a kind of device, and not for a number of them, a camera or a serial port."""
    is_named_so = _NAMES_DEVICE.fullmatch(name) and not _TURNS_OFF.search(name)
    return bool(is_named_so and re.search(r"""["'](cpu|cuda|gpu)\b""", text))


def _turns_on(name: str) -> bool:
    return bool(_TURNS_ON.fullmatch(name)) and not _TURNS_OFF.search(name)


def may_choose_gpu(repository: Repository, paths: Sequence[str]) -> bool:
    """Checks whether the tests, or the library for them, have any word of a GPU."""
    conftests = [file for file in repository.python_files if file.endswith("conftest.py")]
    files = {*conftests, *repository.python_files_in(paths), *repository.library_files}
    return any(_MENTIONS_GPU.search(repository.read(file)) for file in files)
