"""One table from blocks whose types were each inferred from their own rows."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from tutelage.core.errors import InputError, describe
from tutelage.data.formats.arrow.extensions import disarm, tensor_layout


def join_blocks(blocks: Sequence[pa.Table], name: str) -> pa.Table:
    """Tensors come as they do from a file. NaN is an empty cell, as NumPy has no other."""
    plain = sorted((_plain(block) for block in blocks if len(block)), key=lambda b: b.column_names)
    if not plain:
        raise InputError(f"{name} has no rows. Check its files and filters.")
    try:
        tensors: dict[str, pa.Field] = {}
        for field in (field for block in plain for field in block.schema if tensor_layout(field)):
            if tensor_layout(tensors.setdefault(field.name, field)) != tensor_layout(field):
                raise ValueError(f"the tensors of {field.name!r} differ in shape")
        table = pa.concat_tables(plain, promote_options="permissive")
    except (pa.ArrowException, ValueError) as error:
        raise InputError(
            f"{name} has blocks that do not fit together ({describe(error)}). Give each column "
            "one type and shape, or drop it."
        ) from None
    fields = [tensors.get(field.name, field).with_type(field.type) for field in table.schema]
    return pa.table(table.columns, schema=pa.schema(f.with_nullable(True) for f in fields))


def _plain(block: pa.Table) -> pa.Table:
    schema = pa.ipc.read_schema(pa.py_buffer(disarm(block.schema.serialize().to_pybytes())))
    columns = [
        pc.if_else(pc.is_nan(cells), None, cells) if pa.types.is_floating(cells.type) else cells
        for cells in block.cast(schema).columns
    ]
    return pa.table(columns, schema=schema)
