package duckdb

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/apache/iceberg-go"
)

type column struct {
	id            int
	name, sqlType string
}

func parseColumns(text json.RawMessage) ([]column, error) {
	var schema iceberg.Schema
	if err := json.Unmarshal(text, &schema); err != nil {
		return nil, fmt.Errorf("its schema cannot be read: %w", err)
	}
	return columnsOf(schema.Fields())
}

func columnsOf(fields []iceberg.NestedField) (columns []column, err error) {
	if len(fields) == 0 {
		return nil, errors.New("DuckDB has no type for a struct without fields")
	}
	columns = make([]column, len(fields))
	for i, f := range fields {
		columns[i] = column{id: f.ID, name: f.Name}
		if columns[i].sqlType, err = sqlType(f.Type); err != nil {
			return nil, fmt.Errorf("column %q: %w", f.Name, err)
		}
	}
	return columns, nil
}

func sqlType(t iceberg.Type) (string, error) {
	switch t := t.(type) {
	case *iceberg.StructType:
		fields, err := columnsOf(t.FieldList)
		return "STRUCT(" + list(fields, func(c column) string { return identifier(c.name) + " " + c.sqlType }) + ")", err
	case *iceberg.ListType:
		element, err := sqlType(t.Element)
		return element + "[]", err
	case *iceberg.MapType:
		key, keyErr := sqlType(t.KeyType)
		value, err := sqlType(t.ValueType)
		return "MAP(" + key + ", " + value + ")", errors.Join(keyErr, err)
	case iceberg.DecimalType:
		return fmt.Sprintf("DECIMAL(%d, %d)", t.Precision(), t.Scale()), nil
	case iceberg.BooleanType:
		return "BOOLEAN", nil
	case iceberg.Int32Type:
		return "INTEGER", nil
	case iceberg.Int64Type:
		return "BIGINT", nil
	case iceberg.Float32Type:
		return "FLOAT", nil
	case iceberg.Float64Type:
		return "DOUBLE", nil
	case iceberg.DateType:
		return "DATE", nil
	case iceberg.TimeType:
		return "TIME", nil
	case iceberg.TimestampType:
		return "TIMESTAMP", nil
	case iceberg.TimestampTzType:
		return "TIMESTAMPTZ", nil
	case iceberg.StringType:
		return "VARCHAR", nil
	case iceberg.UUIDType:
		return "UUID", nil
	case iceberg.BinaryType, iceberg.FixedType:
		return "BLOB", nil
	}
	return "", fmt.Errorf("this version of sluice does not know the type %v", t)
}
