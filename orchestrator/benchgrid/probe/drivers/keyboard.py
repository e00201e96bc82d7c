"""Gives a debugger in the test process what the user types."""

from __future__ import annotations

import os

from ..originals import Original
from ..protocol.events import DebuggerUsed
from ..protocol.framing import Sender
from ..protocol.requests import KEYBOARD_PIPE


def connect_keyboard(folder: str, sender: Sender) -> None:
    """Makes the supervisor's pipe for typed text the standard input, and asks for that text."""
    # Without O_NONBLOCK, opening would wait for ever once the user's input has ended.
    pipe = Original.open_descriptor(f"{folder}/{KEYBOARD_PIPE}", os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(pipe, True)
    os.dup2(pipe, 0)
    os.close(pipe)
    sender.send(DebuggerUsed(wants_input=True))
