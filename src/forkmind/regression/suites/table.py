"""The table of a run, which is filled in cell by cell and then summed up."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from forkmind.regression.case_files import ListedTest
from forkmind.regression.scheduling import ConcludedTest
from forkmind.regression.suites.cells import CellRecord, record_of, summarise
from forkmind.regression.suites.models import Cell, PastResult, Scenario, VariantComparison, VariantSummary
from forkmind.regression.suites.selection import suite_of
from forkmind.regression.suites.significance import compare_variants
from forkmind.store.database import Database


class Table:
    """A row for each test and a column for each variant. `unchanged` has a flag for each cell, column by column."""

    def __init__(self, entries: Sequence[ListedTest], variants: Sequence[str], unchanged: list[list[bool]]) -> None:
        self._entries = entries
        self._variants = variants
        self._rows = [list(map(_not_run, variants, flags)) for flags in zip(*unchanged, strict=True)]

    def add(self, concluded: ConcludedTest) -> Cell:
        row = self._rows[concluded.row]
        empty = row[concluded.column].cell
        row[concluded.column] = record_of(concluded, empty.variant, empty.unchanged)
        return row[concluded.column].cell

    def refresh_refs(self, database: Database) -> None:
        with database.read() as connection:
            for row in self._rows:
                row[:] = [record.with_current_refs(connection) for record in row]

    def scenarios(self) -> list[Scenario]:
        return [
            Scenario(
                name=entry.name, kind=entry.kind, suite=suite_of(entry.name), cells=[record.cell for record in row]
            )
            for entry, row in zip(self._entries, self._rows, strict=True)
        ]

    def summaries(self) -> list[VariantSummary]:
        return self._summaries_of(self._rows)

    def _summaries_of(self, rows: list[list[CellRecord]]) -> list[VariantSummary]:
        return [summarise(name, [row[column] for row in rows]) for column, name in enumerate(self._variants)]

    def comparisons(self) -> list[VariantComparison]:
        """Compare the variants, if any test was repeated."""
        if all(record.cell.trials < 2 for row in self._rows for record in row):
            return []
        columns = {name: [row[column].cell for row in self._rows] for column, name in enumerate(self._variants)}
        return compare_variants(columns)

    def suite_results(self, pinned_names: Iterable[str], run_id: str, started_at: str) -> list[PastResult]:
        """Sum up each suite that had a trial. `pinned_names` has all the project's tests, whether run or not."""
        sizes = Counter(map(suite_of, pinned_names))
        suites = defaultdict(list)
        for entry, row in zip(self._entries, self._rows, strict=True):
            suites[suite_of(entry.name)].append(row)
        results = []
        for suite, rows in suites.items():
            variants = self._summaries_of(rows)
            if not any(variant.trials for variant in variants):
                continue
            partial = len(rows) < sizes[suite] or any(variant.not_run for variant in variants)
            results.append(
                PastResult(
                    suite=suite,
                    run=run_id,
                    started_at=started_at,
                    scenarios=len(rows),
                    partial=partial,
                    variants=variants,
                )
            )
        return results


def _not_run(variant: str, unchanged: bool) -> CellRecord:
    return CellRecord(cell=Cell(variant=variant, status="not_run", unchanged=unchanged), attempts={})
