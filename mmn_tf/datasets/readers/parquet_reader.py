"""Parquet files, read with pyarrow."""

from collections.abc import Iterator

import pyarrow
import pyarrow.parquet

from mmn_tf.datasets.readers.input_file import InputFile
from mmn_tf.errors import UserError
from mmn_tf.example import Record

_BATCH_ROW_COUNT = 256


def read_parquet_records(source: InputFile) -> Iterator[Record]:
    with source.open_binary() as file:
        try:
            parquet_file = pyarrow.parquet.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
            batches = parquet_file.iter_batches(_BATCH_ROW_COUNT, use_threads=False)
            rows = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="strict"))
            for number, row in enumerate(rows, 1):
                yield Record(f"{source.name}: row {number}", row)
        except (pyarrow.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
            detail = str(error).partition("\n")[0]
            raise UserError(f"{source.name}: is corrupt, truncated or not a Parquet file ({detail})") from error
