"""The project's Markdown pages, parsed."""

from markdown_it import MarkdownIt

from support.runs import ROOT

DOCS = ROOT / "docs"
PAGES = [
    *ROOT.glob("*.md"),
    *sorted(DOCS.glob("*.md")),
    *sorted(ROOT.glob("*/README.md")),
    *sorted(ROOT.glob("examples/*/README.md")),
]
PAGES = [page for page in dict.fromkeys(PAGES) if not page.parent.name.startswith(".")]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def blocks(page, *languages):
    return [t.content for t in tokens(page) if t.type == "fence" and t.info in languages]


def inline(page, *types):
    return [c for token in tokens(page) for c in token.children or () if c.type in types]
