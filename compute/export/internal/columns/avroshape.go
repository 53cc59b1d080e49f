package columns

import (
	"strconv"
	"strings"

	"sluice/gateway/schema/lang/avro"
)

// avro makes the node for a type in Avro's binary encoding. A string for a type that has others inside it is JSON text.
func (r *room) avro(t *avro.Type, depth int) (n *node) {
	if r.leaves < 0 {
		return r.text()
	}
	switch column, flat := avroColumn(t); {
	case flat:
		n = r.leaf(column)
		n.unit = avroUnit(t)
	case onlyBranch(t) != nil:
		n = r.avro(onlyBranch(t), depth)
		n.union = numberBranches(t)
		return n
	case !r.enter(t, depth):
		n = r.text()
	default:
		n = r.avroNested(t, depth-1)
		r.leave(t)
	}
	n.avro = t
	return n
}

func (r *room) avroNested(t *avro.Type, depth int) *node {
	members := t.Fields
	switch t.Kind {
	case avro.Array:
		return listOf(r.avro(t.Items, depth))
	case avro.Map:
		return mapOf(r.text(), r.avro(t.Items, depth))
	case avro.Union:
		members = branchFields(t)
	}
	var fields []field
	for _, m := range members {
		if m.Type.Kind != avro.Null && r.leaves >= 0 { // a null has no bytes, and needs no column
			fields = append(fields, field{node: r.avro(m.Type, depth), name: m.Name, aliases: m.Aliases})
		}
	}
	n := r.structOf(fields)
	if t.Kind == avro.Union {
		n.union = numberBranches(t)
	}
	return n
}

// avroColumn is for a type that has none inside it. Nanoseconds stay a long, as no time in version 2 of Iceberg has them.
func avroColumn(t *avro.Type) (_ dataType, flat bool) {
	var k kind
	switch t.Logical {
	case "date":
		k = kindDate
	case "time-millis", "time-micros":
		k = kindTime
	case "timestamp-millis", "timestamp-micros":
		k = kindTimestampTz
	case "local-timestamp-millis", "local-timestamp-micros":
		k = kindTimestamp
	case "uuid":
		k = kindString
	case "decimal":
		if t.Precision <= maxDigits {
			return dataType{kindDecimal, t.Precision, t.Scale}, true
		}
		k = kindString
	default:
		k = [avro.Union + 1]kind{
			avro.Boolean: kindBoolean, avro.Int: kindInt, avro.Long: kindLong, avro.Float: kindFloat, avro.Double: kindDouble,
			avro.Bytes: kindBinary, avro.Fixed: kindBinary, avro.String: kindString, avro.Enum: kindString,
		}[t.Kind]
	}
	return dataType{kind: k}, k != kindNull || t.Kind == avro.Null
}

func avroUnit(t *avro.Type) int64 {
	switch {
	case strings.HasSuffix(t.Logical, "millis"):
		return microsPerMilli
	case strings.HasSuffix(t.Logical, "micros"):
		return 1
	}
	return 0
}

// onlyBranch returns the one branch of a union that is not null, if it has just one.
func onlyBranch(t *avro.Type) (only *avro.Type) {
	for _, branch := range t.Branches {
		if branch.Kind != avro.Null {
			if only != nil {
				return nil
			}
			only = branch
		}
	}
	return only
}

// numberBranches counts those of a union that are not null.
func numberBranches(t *avro.Type) []int {
	numbers, next := make([]int, len(t.Branches)), 0
	for i, branch := range t.Branches {
		if numbers[i] = -1; branch.Kind != avro.Null {
			numbers[i], next = next, next+1
		}
	}
	return numbers
}

// branchFields names the branches of a union after their types.
func branchFields(t *avro.Type) []avro.Field {
	fields, seen := make([]avro.Field, len(t.Branches)), map[string]int{}
	for i, branch := range t.Branches {
		name := branch.Name
		if name == "" {
			name = branch.Kind.String()
		}
		if seen[name]++; seen[name] > 1 { // of another namespace
			name += " " + strconv.Itoa(seen[name])
		}
		fields[i] = avro.Field{Name: name, Type: branch}
	}
	return fields
}
