"""A Griffe extension that prepares the docstrings and signatures of the API reference."""

import re

import griffe

SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n((?:.+\n?)+)", re.MULTILINE)
ENTRY = re.compile(r"^(\S.*?)(?: : (.*))?$((?:\n +.*)*)", re.MULTILINE)
LISTS = "Parameters", "Attributes", "Returns", "Yields", "Raises", "Warns"


class Reference(griffe.Extension):
    def on_instance(self, *, obj, **_):
        # Griffe's own parser gives parameters that share an entry the first one's type and default.
        if obj.docstring:
            obj.docstring.value = SECTION.sub(as_markdown, obj.docstring.value)

    def on_package(self, *, pkg, **_):
        # A function that is bound as a method names its instance; signatures hide only `self`.
        for owner in pkg["results.Results"], pkg["model.GLM"]:
            for member in owner.functions.values():
                for first in list(member.parameters)[:1]:
                    if first.name in ("results", "model"):
                        first.name = "self"


def as_markdown(section):
    title, body = section.groups()
    return f"**{title}**\n\n{ENTRY.sub(as_item, body) if title in LISTS else body}"


def as_item(entry):
    names, kind, meaning = entry.groups()
    head = f"- **{names}**" + (f" (*{kind}*)" if kind else "")
    return f"{head}: {' '.join(meaning.split())}" if meaning else head
