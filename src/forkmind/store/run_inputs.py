"""The table of what was piped into runs' programs."""

from sqlalchemy import Connection, select

from forkmind.store.packing import pack, unpack
from forkmind.store.schema import run_inputs


def put_input(connection: Connection, run_id: str, data: bytes) -> None:
    connection.execute(run_inputs.delete().where(run_inputs.c.run_id == run_id))
    connection.execute(run_inputs.insert().values(run_id=run_id, data=pack(data)))


def input_of(connection: Connection, run_id: str) -> bytes | None:
    packed = connection.scalar(select(run_inputs.c.data).where(run_inputs.c.run_id == run_id))
    return None if packed is None else unpack(packed)
