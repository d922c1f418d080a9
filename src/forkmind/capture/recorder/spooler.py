"""Writing records to the spool from any thread, and telling a disk that hangs from one that is slow."""

import threading
from time import monotonic

from forkmind.capture.recorder.commit import Record, price
from forkmind.capture.recorder.other_usage import price_other
from forkmind.configuration import OwnPrices
from forkmind.history.files import spool
from forkmind.history.other_calls import NewOtherCall
from forkmind.history.records import NewAttempt, RunRecord
from forkmind.store.database import Database

_HUNG_AFTER_S = 5.0


class Spooler:
    """Spools one record at a time, and notes when the disk last took a part of it."""

    def __init__(self, database: Database, own_prices: OwnPrices) -> None:
        self.failure: str | None = None  # Why the last record that failed could not be spooled.
        self._database = database
        self._own_prices = own_prices
        self._writing = threading.Lock()
        self._progress_at: float | None = None  # None while nothing is being written.

    @property
    def is_hung(self) -> bool:
        """Whether the disk has taken nothing for some seconds, though there is something to write."""
        progress_at = self._progress_at
        return progress_at is not None and monotonic() - progress_at > _HUNG_AFTER_S

    def put(self, record: Record) -> bool:
        """Spool a record. False if that fails."""
        try:
            self._write(record)
        except BaseException as error:  # Whatever it is, the caller must go on.
            self.failure = describe(error)
            return False
        return True

    def _write(self, record: Record) -> None:
        if isinstance(record, NewAttempt):
            price(record, self._own_prices)
        if isinstance(record, NewOtherCall):
            price_other(record, self._own_prices)
        file = spool.file_for(self._database, record)
        with self._writing:
            self._note_progress()
            try:
                is_written = not isinstance(record, RunRecord) and file.path.exists()  # By another thread.
                if not is_written:
                    spool.write(self._database, file, self._note_progress)
            finally:
                self._progress_at = None

    def _note_progress(self) -> None:
        self._progress_at = monotonic()


def describe(error: BaseException) -> str:
    """An error's message, or its name if it has none, as with a MemoryError."""
    return str(error) or type(error).__name__
