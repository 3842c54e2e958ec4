"""A fit's report as structured content, which every output format draws on."""

from __future__ import annotations

from bayesglm.report import formats, latex


class Summary(formats.Report):
    """The report of a fit. It prints as text and shows as HTML in a notebook.

    Attributes
    ----------
    title : str
    facts : tuple of (str, tuple of str)
        The header: each topic with its lines.
    table : DataFrame
        The numbers at full precision, one row per parameter, curve or group term.
    headings : tuple of str
        The printed name of each of the table's columns.
    sections : tuple of Section
        The table's rows as printed, in groups.
    notes : tuple of str
    by_model : bool
        Whether each column is a model, as in `bg.table`.
    """

    def as_text(self) -> str:
        """The report as plain text of at most 80 columns."""
        return formats.as_text(self)

    def as_html(self) -> str:
        """The report as a fragment of HTML."""
        return formats.as_html(self)

    def as_latex(self) -> str:
        """The report as a fragment of LaTeX that needs no packages.

        Long names wrap, and a long table runs on over pages. A character that pdfLaTeX lacks
        prints there as its plain letter or its code point; XeLaTeX and LuaLaTeX get it unchanged.
        """
        return latex.as_latex(self)

    def as_markdown(self) -> str:
        """The report as Markdown, with a pipe table."""
        return formats.as_markdown(self)

    def as_csv(self) -> str:
        """The table alone as CSV, at full precision."""
        return formats.as_csv(self)

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()
