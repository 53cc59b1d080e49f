package columns

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
)

// The columns that every table has. Iceberg keeps the name _partition for itself.
const (
	PartitionColumn = "_partition_id"
	OffsetColumn    = "_offset"
	TimestampColumn = "_timestamp"
	keyColumn       = "_key"
	tombstoneColumn = "_tombstone"
	headersColumn   = "_headers"
)

// DateField is a name that no column takes, so that a partition field can.
const DateField = "_date"

// The columns of our own that a table may have.
const (
	jsonColumn   = "_json"   // a value without a schema that is JSON
	bytesColumn  = "_bytes"  // one that is not
	restColumn   = "_rest"   // the members of a JSON object that its schema does not name
	emptyColumn  = "_empty"  // always null: Parquet has no struct without fields
	reasonColumn = "_reason" // why a record was set aside
)

// reserved says whether a name is ours, or that of one of Iceberg's metadata columns.
func reserved(name string) bool {
	switch fold(name) {
	case PartitionColumn, OffsetColumn, TimestampColumn, keyColumn, tombstoneColumn, headersColumn, DateField,
		jsonColumn, bytesColumn, restColumn, emptyColumn, reasonColumn,
		"_file", "_pos", "_deleted", "_spec_id", "_partition", "_row_id", "_last_updated_sequence_number":
		return true
	}
	return false
}

func fold(name string) string { return strings.ToLower(strings.ToUpper(name)) }

// Initial is the schema of a table that has no columns for values yet.
func Initial() *iceberg.Schema {
	return iceberg.NewSchema(0,
		iceberg.NestedField{ID: 1, Name: PartitionColumn, Type: iceberg.Int32Type{}, Required: true},
		iceberg.NestedField{ID: 2, Name: OffsetColumn, Type: iceberg.Int64Type{}, Required: true},
		iceberg.NestedField{ID: 3, Name: TimestampColumn, Type: iceberg.TimestampTzType{}},
		iceberg.NestedField{ID: 4, Name: keyColumn, Type: iceberg.BinaryType{}},
		iceberg.NestedField{ID: 5, Name: tombstoneColumn, Type: iceberg.BooleanType{}, Required: true},
		iceberg.NestedField{ID: 6, Name: headersColumn, Type: &iceberg.ListType{
			ElementID: 7, ElementRequired: true, Element: &iceberg.StructType{FieldList: []iceberg.NestedField{
				{ID: 8, Name: "key", Type: iceberg.StringType{}, Required: true},
				{ID: 9, Name: "value", Type: iceberg.BinaryType{}},
			}},
		}},
	)
}

// column is a field of a table's schema, at any depth.
type column struct {
	dataType
	id       int
	name     string
	required bool
	// sources is the names and tags of the fields whose values it holds. The first is the name that it was made for.
	sources []string
	// children is a struct's fields, a list's element, or a map's key and value.
	children []*column

	levels // only in a Writer
}

// sourcesPrefix opens the doc of a column whose sources are not just its name. A JSON array follows.
const (
	sourcesMark   = "sluice sources "
	sourcesPrefix = sourcesMark + "v1 "
)

func columnsOf(table *iceberg.Schema) (*column, error) {
	return columnOf(iceberg.NestedField{Type: &iceberg.StructType{FieldList: table.Fields()}, Required: true})
}

func columnOf(f iceberg.NestedField) (c *column, err error) {
	c = &column{id: f.ID, name: f.Name, required: f.Required, sources: []string{f.Name}}
	if list, found := strings.CutPrefix(f.Doc, sourcesPrefix); found {
		if json.Unmarshal([]byte(list), &c.sources) != nil || len(c.sources) == 0 {
			return nil, fmt.Errorf("column %s: its doc, %.64q, is damaged", f.Name, f.Doc)
		}
	} else if strings.HasPrefix(f.Doc, sourcesMark) {
		return nil, fmt.Errorf("column %s: its doc, %.64q, is from a newer version of Sluice", f.Name, f.Doc)
	}
	var inner []iceberg.NestedField
	switch t := f.Type.(type) {
	case *iceberg.StructType:
		c.kind, inner = kindStruct, t.FieldList
	case *iceberg.ListType:
		c.kind, inner = kindList, t.Fields()
	case *iceberg.MapType:
		c.kind, inner = kindMap, t.Fields()
	default:
		if c.dataType, err = primitiveOf(t); err != nil {
			return nil, fmt.Errorf("column %s: %w", f.Name, err)
		}
	}
	for _, f := range inner {
		child, err := columnOf(f)
		if err != nil {
			return nil, err
		}
		c.children = append(c.children, child)
	}
	return c, nil
}

func (c *column) fields() []iceberg.NestedField {
	fields := make([]iceberg.NestedField, len(c.children))
	for i, child := range c.children {
		fields[i] = iceberg.NestedField{ID: child.id, Name: child.name, Required: child.required, Type: child.icebergType()}
		if c.kind == kindStruct && !slices.Equal(child.sources, []string{child.name}) {
			list, _ := json.Marshal(child.sources) // strings cannot fail
			fields[i].Doc = sourcesPrefix + string(list)
		}
	}
	return fields
}

func (c *column) icebergType() iceberg.Type {
	switch f := c.fields(); c.kind {
	case kindStruct:
		return &iceberg.StructType{FieldList: f}
	case kindList:
		return &iceberg.ListType{ElementID: f[0].ID, Element: f[0].Type, ElementRequired: f[0].Required}
	case kindMap:
		return &iceberg.MapType{KeyID: f[0].ID, KeyType: f[0].Type, ValueID: f[1].ID, ValueType: f[1].Type, ValueRequired: f[1].Required}
	default:
		return c.icebergPrimitive()
	}
}

// elem is a list's element or a map's value.
func (c *column) elem() *column { return c.children[len(c.children)-1] }

func (c *column) countLeaves() (n int) {
	for _, child := range c.children {
		n += child.countLeaves()
	}
	return max(n, 1)
}
