"""The text files of a project that say how it runs."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

MAX_FILES = 20_000
MAX_FILE_BYTES = 1_000_000
PYTHON = (".py",)
NODE = (".js", ".mjs", ".cjs", ".ts", ".mts")
CODE = (*PYTHON, *NODE, ".go", ".java", ".kt", ".rb", ".prisma", ".properties", ".yml", ".yaml")
# .env itself holds real secrets, and is never opened.
ENV_EXAMPLES = (".env.example", ".env.sample", ".env.template")
_MANIFEST = re.compile(
    r"package\.json|pyproject\.toml|requirements.*\.txt|Pipfile|go\.mod|pom\.xml|Gemfile"
    r"|build\.gradle(\.kts)?"
)
_NOT_THE_SERVICE = re.compile(
    r"\..*|node_modules|vendor|target|build|dist|coverage|reports|__pycache__|__tests__|tests?"
    r"|spec|e2e|fixtures|test_.*|conftest\.py|.*[._](test|spec|min|d)\.\w+|.*lock\.yaml"
    r"|(docker-)?compose.*\.ya?ml"
)


class Project:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.files = dict(self._read())  # by relative path, those nearest the root first

    def has(self, name: str) -> bool:
        return (self.root / name).exists()

    def texts(self, suffixes: tuple[str, ...]) -> dict[str, str]:
        return {name: text for name, text in self.files.items() if name.endswith(suffixes)}

    def search(
        self, pattern: str, suffixes: tuple[str, ...] = CODE
    ) -> Iterator[tuple[str, re.Match[str]]]:
        for name, text in self.texts(suffixes).items():
            yield from ((name, match) for match in re.finditer(pattern, text, re.MULTILINE))

    def mentions(self, pattern: str, suffixes: tuple[str, ...] = CODE) -> bool:
        return next(self.search(pattern, suffixes), None) is not None

    def depends_on(self, package: str) -> bool:
        listed = rf"(?i)(?<![\w-]){re.escape(package)}(?!\w)"
        manifests = [text for name, text in self.files.items() if _MANIFEST.fullmatch(name)]
        return any(re.search(listed, text) for text in manifests) or self.mentions(
            rf"^\s*(?:from|import) {re.escape(package)}\b", PYTHON
        )

    def _read(self) -> Iterator[tuple[str, str]]:
        folders, seen = [self.root], 0
        for folder in folders:
            if seen > MAX_FILES or not os.access(folder, os.R_OK | os.X_OK):
                continue
            for path in sorted(folder.iterdir()):
                seen += 1
                name = path.name
                if name not in ENV_EXAMPLES and _NOT_THE_SERVICE.fullmatch(name):
                    continue
                if path.is_symlink() or not name.isprintable() or not os.access(path, os.R_OK):
                    continue
                if path.is_dir():
                    folders += [] if os.path.exists(path / "pyvenv.cfg") else [path]
                elif name.endswith((*CODE, ".sql", *ENV_EXAMPLES)) or _MANIFEST.fullmatch(name):
                    small = path.is_file() and path.stat().st_size <= MAX_FILE_BYTES
                    text = path.read_text("utf-8-sig", "replace") if small else ""
                    yield path.relative_to(self.root).as_posix(), text
