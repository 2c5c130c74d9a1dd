"""The `text` protocol: stdout is the reply, and the exit code says whether the turn worked."""

import codecs
import io

from loopmode.agents.base import Abilities, Launch, Output
from loopmode.agents.custom import CustomAdapter
from loopmode.core.events import End, Error, MessageEnd, Text
from loopmode.core.text import plain

ERROR_CHARACTERS = 1000  # Of each stream.


class TextStream:
    """Decodes pieces that are cut anywhere, and remembers how the stream ends."""

    def __init__(self) -> None:
        self._decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8")("replace"), translate=True)
        self.end = ""

    def feed(self, data: bytes) -> str:
        text = self._decoder.decode(data, final=not data)
        self.end = (self.end + text[-ERROR_CHARACTERS:])[-ERROR_CHARACTERS:]
        return text


class TextAdapter(CustomAdapter):
    name = "text"
    abilities = Abilities(streams=True)
    plain_text = True

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._stdout, self._stderr = TextStream(), TextStream()

    def feed(self, data: bytes) -> list[Output]:
        text = self._stdout.feed(data)
        return [Text(text)] if text else []

    def feed_stderr(self, data: bytes) -> list[Output]:
        self._stderr.feed(data)
        return []

    def exited(self, code: int) -> list[Output]:
        if code == 0:
            return [MessageEnd(), End()]
        how = f"exited with code {code}" if code > 0 else f"was killed by signal {-code}"
        said = "\n".join(filter(None, (plain(stream.end).strip() for stream in (self._stdout, self._stderr))))
        return [Error(f"The agent {how}: {said}" if said else f"The agent {how}."), End()]
