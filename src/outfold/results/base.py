"""What the results with an HTML report share."""

from abc import ABC, abstractmethod
from os import PathLike

from outfold.io.atomic_write import write_text_atomically


class ReportResult(ABC):
    """A result that has an HTML report, and displays it in a notebook."""

    @abstractmethod
    def to_html(self) -> str:
        """Return the report as one self-contained page."""

    def save(self, path: str | PathLike[str]) -> None:
        """Write the report to `path`."""
        write_text_atomically(path, self.to_html())

    def _repr_html_(self) -> str:
        from outfold.reporting.html import render_notebook_iframe

        return render_notebook_iframe(self.to_html())
