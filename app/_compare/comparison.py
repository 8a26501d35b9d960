"""What `insitu compare` returns."""

from __future__ import annotations

from insitu._compare.results import Results


class Comparison(Results):
    """Results that can draw themselves. The page's libraries load only when it is asked for."""

    __slots__ = ()

    def to_html(self) -> str:
        """One page, which needs no other file, no network and no script."""
        from insitu._compare.page import render

        return render(self, self._details)

    def figures(self) -> dict[str, str]:
        """Each figure of the page as SVG, by a name that is fit for a file."""
        from insitu._compare.page import figures

        return figures(self, self._details)

    def to_svg(self) -> str:
        """The figure of the gap's parts. Raises ValueError if no program has them all."""
        from insitu._compare.page.parts import parts_figure

        if not (picture := parts_figure(self)):
            raise ValueError("no program has a right row for every part of the gap")
        return picture.svg
