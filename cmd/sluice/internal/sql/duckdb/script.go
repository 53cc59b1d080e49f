package duckdb

import (
	"fmt"
	"strings"
)

// setAsideSchema holds, under each topic's name, the records that could not be decoded.
const setAsideSchema = "set_aside"

// script prints nothing, so that the output is the query's alone.
func script(setup string, views []view) string {
	var b strings.Builder
	fmt.Fprintf(&b, ".output /dev/null\n%sCREATE SCHEMA %s;\n", setup, setAsideSchema)
	for _, v := range views {
		b.WriteString(v.statements())
	}
	return b.String() + ".output\n"
}

func (v view) statements() string {
	return fmt.Sprintf("CREATE VIEW %s AS %s;\nCREATE VIEW %s.%[1]s AS %[4]s;\n",
		identifier(v.name), v.rows(), setAsideSchema, v.setAsideRows())
}

// rows reads each column by its field id, so a file from before it was added or widened reads
// as the others do. Inside a struct DuckDB goes by name, which an export never changes.
func (v view) rows() string {
	if len(v.files) == 0 {
		return noRows(v.columns)
	}
	schema := list(v.columns, func(c column) string {
		return fmt.Sprintf("%d: {name: %s, type: %s, default_value: NULL}", c.id, literal(c.name), literal(c.sqlType))
	})
	return readParquet(v.files, "schema = MAP {"+schema+"}")
}

func (v view) setAsideRows() string {
	if len(v.setAside) == 0 {
		return noRows(setAsideColumns())
	}
	return readParquet(v.setAside, "union_by_name = true")
}

func setAsideColumns() []column {
	return []column{
		{name: "_partition_id", sqlType: "INTEGER"}, {name: "_offset", sqlType: "BIGINT"}, {name: "_timestamp", sqlType: "TIMESTAMPTZ"},
		{name: "_key", sqlType: "BLOB"}, {name: "_tombstone", sqlType: "BOOLEAN"}, {name: "_headers", sqlType: `STRUCT("key" VARCHAR, "value" BLOB)[]`},
		{name: "_bytes", sqlType: "BLOB"}, {name: "_reason", sqlType: "VARCHAR"},
	}
}

// readParquet makes no column of a directory such as date=2026-01-31.
func readParquet(files []string, option string) string {
	return fmt.Sprintf("FROM read_parquet([%s], hive_partitioning = false, %s)", list(files, literal), option)
}

func noRows(columns []column) string {
	return "SELECT " + list(columns, func(c column) string { return "NULL::" + c.sqlType + " AS " + identifier(c.name) }) + " WHERE false"
}

func list[T any](items []T, format func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = format(item)
	}
	return strings.Join(texts, ", ")
}

func literal(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }

func identifier(s string) string { return `"` + strings.ReplaceAll(s, `"`, `""`) + `"` }
