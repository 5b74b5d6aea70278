"""MkDocs hooks that add the pages which have no file under docs/.

The README is the home page, and each public module gets a reference page from its docstrings.
"""

import importlib
import inspect
import re
from pathlib import Path

from griffe import Extension
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[1]
MODULES = ("", ".models", ".models.base", ".plots", ".crowdkit", ".mcmc", ".gp", ".mixtures")
OUTSIDE_DOCS = {"LICENSE": "licence.txt", "src/dicast/_data/demo/SOURCE.txt": "demo-source.txt"}


class Doctests(Extension):
    """Griffe shows a section as code only under the title "Examples"."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = re.sub(r"(?m)^Example:$", "Examples:", obj.docstring.value)


def home_page():
    text = (ROOT / "README.md").read_text(encoding="utf-8").replace("](docs/", "](")
    for path, copy in OUTSIDE_DOCS.items():
        text = text.replace(f"]({path})", f"]({copy})")
    return text


def reference_page(name):
    module = importlib.import_module(name)
    lines = [f"# {name}", inspect.getdoc(module).split("\n\n")[0]]
    public = [each for each in module.__all__ if callable(getattr(module, each))]
    # A rater model's other methods take internal types, and are for `dicast.fit` to call.
    only_paper = "\n    options: {filters: ['^paper$'], inherited_members: false}"
    options = only_paper if name == "dicast.models" else ""
    functions_first = sorted(public, key=lambda each: (each[0].isupper(), each.lower()))
    return "\n\n".join(lines + [f"::: {name}.{each}{options}" for each in functions_first])


def on_files(files, config):
    pages = {"index.md": home_page()}
    pages |= {f"reference/dicast{name}.md": reference_page(f"dicast{name}") for name in MODULES}
    for path, text in pages.items():
        files.append(File.generated(config, path, content=text))
    for path, copy in OUTSIDE_DOCS.items():
        files.append(File.generated(config, copy, abs_src_path=str(ROOT / path)))
    return files


def on_page_markdown(markdown, **_):
    return markdown.replace("](../README.md", "](index.md")


def on_page_content(html, page, files, **_):
    """Link the pages that docstrings name."""

    def link(found):
        if (target := files.get_file_from_path(found[1])) is None:
            raise PluginError(f"A docstring in {page.file.src_uri} names no page: {found[0]}")
        return f'<a href="{target.url_relative_to(page.file)}">{found[0]}</a>'

    return re.sub(r"\bdocs/([\w-]+\.md)", link, html) if "reference/" in page.url else html
