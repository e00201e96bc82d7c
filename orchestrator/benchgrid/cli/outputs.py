"""What `run` makes besides its folder: the recordings of `--record`, and the one file of `--out NAME.zip`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from benchgrid import notices
from benchgrid.cli import console
from benchgrid.findings.words import plural
from benchgrid.matrix.cell import Matrix
from benchgrid.reports.text_page import Page
from benchgrid.results.store import PACKED_SUFFIX
from benchgrid.run.run import RunReport

# Most runs have neither, and the tracer is slow to load.
if TYPE_CHECKING:
    from benchgrid.packing.pack import Contents
    from benchgrid.results.recordings import Index
    from benchgrid.trace.reply import Reply


@dataclass(frozen=True)
class Outputs:
    file: Path | None
    records: bool
    reply: "Reply | None"

    @classmethod
    def of(cls, out: Path | None, *, record: bool, confirm: str | None) -> Self:
        """Reads the options, and raises UsageError now if one would fail after the run."""
        file = reply = None
        if out and out.suffix.lower() == PACKED_SUFFIX and not out.is_dir():
            from benchgrid.packing.pack import check_target

            check_target(out)
            file = out
        if confirm:
            from benchgrid.trace.reply import read_reply

            reply = read_reply(confirm)
        return cls(file, record or bool(reply), reply)

    def write(self, report: RunReport, matrix: Matrix) -> None:
        if self.records:
            from benchgrid.trace.record_run import record_failures

            with notices.steps_sent_to(lambda _: None):
                self._show_recordings(record_failures(matrix, report.folder, report.analysis, self.reply))
        if self.file:
            from benchgrid.packing.pack import pack

            contents = pack(report.folder, report.analysis.grid, matrix, self.file)
            self._show_contents(self.file, contents, has_failures=bool(report.analysis.findings))

    def _show_recordings(self, index: "Index") -> None:
        if not self.file:
            console.notice(f"Recorded {plural(len(index.recordings), 'failing test')}.")
            for phrase in index.left_out:
                console.notice(f"Left out: {phrase}.")
        if not self.reply:
            return
        tried = [each.confirmation for each in index.recordings if each.confirmation]
        if not tried:
            console.warn(
                f"{self.reply.plan.test} did not fail as before. Run it in the same way as the first time."
            )
        elif any(each.has_passed for each in tried):
            console.line(
                "With the results that you were sent, the line that failed now holds. That confirms the cause."
            )
        else:
            console.line("With the results that you were sent, the test still fails here.")

    def _show_contents(self, file: Path, contents: "Contents", *, has_failures: bool) -> None:
        page = Page(console.out.width, cuts_words=False)
        size = (
            f"{contents.size / 10**6:.1f} MB" if contents.size >= 10**5 else f"{contents.size / 10**3:.0f} kB"
        )
        page.heading(f"Wrote {file} ({size}). It holds:")
        for phrase in contents.held:
            page.paragraph(phrase)
        page.heading("It leaves out:")
        for phrase in ["all source code but that in tracebacks", *contents.left_out]:
            page.paragraph(phrase)
        if contents.has_arrays:
            page.heading(
                "The arrays are the tests' data. If that is private, do not publish the file.", "yellow"
            )
        if has_failures:
            page.heading("A failure's text can quote anything. To read it before you publish it:", "")
            page.command(console.command_line("report", str(file), "--format", "json"))
            page.heading(f"Whoever gets it can run: {console.command_line('why', '--run', file.name)}", "dim")
        console.line("")
        console.show(page.lines)
