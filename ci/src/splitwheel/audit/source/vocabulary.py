"""The words in each module of a wheel. A name that is not among them cannot be imported from it."""

import re
import zlib
from collections.abc import Mapping

from splitwheel.audit.source import imports, syntax
from splitwheel_backend.wheel.reader import Member, Wheel

_BLANKS = bytes(c if re.match(rb"[\w.\x80-\xff]", bytes([c])) else 32 for c in range(256))
_FROM_ITSELF = re.compile(rb"(?m)from \. import \w+(, \w+)*\r?$")
_STAR = re.compile(rb"from +(\.*)([\w.]*) +import +\*")
# With one of these a module can have names that its source does not spell.
_DYNAMIC = re.compile(
    rb" (__getattr__|globals|locals|vars|exec|setattr|__path__|\w*sys\.(modules|meta_path)\S*) "
)


class Vocabulary:
    def __init__(self, wheel: Wheel, sources: Mapping[str, Member]) -> None:
        self._words: dict[str, bytes] = {}
        self.stars: dict[str, list[str]] = {}  # the modules that each takes all names from
        with wheel.open() as archive:
            for module, member in sources.items():
                if member.size <= imports.MAX_FILE_BYTES:
                    source = b"".join(piece for piece, _ in archive.chunks(member.name, 2**20))
                    self._add(module, imports.package_of(module, member), source)

    def _add(self, module: str, package: str, source: bytes) -> None:
        own = _FROM_ITSELF.sub(b"", source) if module == package else source
        words = b" ".join([b"", *set(own.translate(_BLANKS).split()), b""])
        if not _DYNAMIC.search(words):
            self._words[module] = zlib.compress(words, 1)
            self.stars[module] = [
                syntax.absolute(name.decode(), len(dots), package)
                for dots, name in _STAR.findall(source)
            ]

    def lacks(self, module: str, name: str) -> bool:
        """Tell whether it is sure that the module's own source does not define the name."""
        packed = self._words.get(module)
        return packed is not None and f" {name} ".encode() not in zlib.decompress(packed)
