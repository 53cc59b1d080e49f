"""Prints, as JSON, what PyIceberg finds in the folder of an exported table."""

import json
import sys

from pyiceberg.table import StaticTable


def main(location: str, day: str, next_day: str) -> None:
    table = StaticTable.from_metadata(location)
    one_day = table.scan(
        f"_timestamp >= '{day}T00:00:00+00:00' and _timestamp < '{next_day}T00:00:00+00:00'"
    )
    undated = table.scan("_timestamp is null")
    history = [
        {
            "operation": snapshot.summary.operation.value,
            "claimed": int(snapshot.summary["total-records"] or -1),
            "rows": table.scan(snapshot_id=snapshot.snapshot_id).to_arrow().num_rows,
        }
        for snapshot in table.snapshots()
        if snapshot.summary is not None
    ]
    rows = (
        table.scan()
        .to_arrow()
        .sort_by("_offset")
        .select(["_offset", "n", "note"])
        .to_pylist()
    )
    aside = StaticTable.from_metadata(f"{location}/set-aside").scan().to_arrow()
    found = {
        "rows": [f"{row['_offset']} {row['n']} {row['note']}" for row in rows],
        "type": str(table.schema().find_type("n")),
        "files": len(list(table.scan().plan_files())),
        "dayFiles": [task.file.file_path for task in one_day.plan_files()],
        "dayRows": one_day.to_arrow().num_rows,
        "undatedRows": undated.to_arrow().num_rows,
        "history": history,
        "reasons": aside["_reason"].to_pylist(),
    }
    json.dump(found, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
