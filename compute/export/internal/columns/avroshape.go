package columns

import (
	"fmt"
	"strings"

	"github.com/twmb/avro"
)

// avroOp is how a value is encoded.
type avroOp uint8

const (
	avroNull avroOp = iota
	avroBoolean
	avroInt
	avroLong
	avroFloat
	avroDouble
	avroBytes
	avroString
	avroFixed
	avroEnum
	avroRecord
	avroArray
	avroMap
	avroUnion
)

// avroType is an Avro schema with its names resolved, so it may contain itself.
type avroType struct {
	op      avroOp
	name    string   // without a namespace; for a type that has none, that of the type
	column  dataType // for a type that has none inside it
	unit    int64    // of a time or a timestamp, in microseconds
	decimal bool
	scale   int
	uuid    bool
	size    int // of a fixed
	symbols [][]byte
	// members is a record's fields or a union's branches.
	members []avroMember
	items   *avroType // of an array or a map
}

type avroMember struct {
	*avroType
	name    string
	aliases []string
}

func avroTypeOf(root *avro.SchemaNode) (*avroType, error) {
	return avroNames{}.resolve(root, "")
}

// avroNames has the named types so far, by full name.
type avroNames map[string]*avroType

func (names avroNames) resolve(s *avro.SchemaNode, namespace string) (t *avroType, err error) {
	t = &avroType{name: s.Type}
	is := func(op avroOp, k kind) { t.op, t.column.kind = op, k }
	switch s.Type {
	case "null":
	case "boolean":
		is(avroBoolean, kindBoolean)
	case "int":
		is(avroInt, kindInt)
	case "long":
		is(avroLong, kindLong)
	case "float":
		is(avroFloat, kindFloat)
	case "double":
		is(avroDouble, kindDouble)
	case "bytes":
		is(avroBytes, kindBinary)
	case "string":
		is(avroString, kindString)
	case "fixed":
		is(avroFixed, kindBinary)
		t.size = s.Size
		names.define(s, t)
	case "enum":
		is(avroEnum, kindString)
		for _, symbol := range s.Symbols {
			t.symbols = append(t.symbols, []byte(symbol))
		}
		names.define(s, t)
	case "record", "error":
		t.op, namespace = avroRecord, names.define(s, t)
		for i := range s.Fields {
			f := &s.Fields[i]
			member, err := names.resolve(&f.Type, namespace)
			if err != nil {
				return nil, err
			}
			t.members = append(t.members, avroMember{member, f.Name, f.Aliases})
		}
	case "array":
		t.op = avroArray
		t.items, err = names.resolve(s.Items, namespace)
	case "map":
		t.op = avroMap
		t.items, err = names.resolve(s.Values, namespace)
	case "union":
		t.op = avroUnion
		return t, names.resolveBranches(t, s.Branches, namespace)
	default:
		return names.lookUp(s.Type, namespace)
	}
	t.annotate(s)
	return t, err
}

func (names avroNames) resolveBranches(t *avroType, branches []avro.SchemaNode, namespace string) error {
	seen := map[string]int{}
	for i := range branches {
		branch, err := names.resolve(&branches[i], namespace)
		if err != nil {
			return err
		}
		name := branch.name
		if seen[branch.name]++; seen[branch.name] > 1 { // of another namespace
			name = fmt.Sprintf("%s %d", name, seen[branch.name])
		}
		t.members = append(t.members, avroMember{avroType: branch, name: name})
	}
	return nil
}

// define returns the type's namespace.
func (names avroNames) define(s *avro.SchemaNode, t *avroType) string {
	namespace := s.Namespace
	t.name = s.Name
	if dot := strings.LastIndexByte(s.Name, '.'); dot >= 0 {
		namespace, t.name = s.Name[:dot], s.Name[dot+1:]
	}
	names[namespace+"."+t.name] = t
	return namespace
}

func (names avroNames) lookUp(name, namespace string) (*avroType, error) {
	for _, full := range []string{name, namespace + "." + name, "." + name} {
		if t := names[full]; t != nil {
			return t, nil
		}
	}
	return nil, fmt.Errorf("its schema does not define %.128s", name)
}

// annotate applies a logical type. One that is unknown or misplaced is ignored, as Avro's specification says.
// So are nanoseconds, which no type in version 2 of Iceberg would keep.
func (t *avroType) annotate(s *avro.SchemaNode) {
	timed := func(k kind) {
		if t.column.kind, t.unit = k, 1; strings.HasSuffix(s.LogicalType, "millis") {
			t.unit = microsPerMilli
		}
	}
	switch s.Type + " " + s.LogicalType {
	case "int date":
		t.column.kind = kindDate
	case "int time-millis", "long time-micros":
		timed(kindTime)
	case "long timestamp-millis", "long timestamp-micros":
		timed(kindTimestampTz)
	case "long local-timestamp-millis", "long local-timestamp-micros":
		timed(kindTimestamp)
	case "fixed uuid":
		if t.size == 16 {
			t.uuid, t.column.kind = true, kindString
		}
	case "bytes decimal", "fixed decimal":
		if s.Precision < 1 || s.Scale < 0 || s.Scale > s.Precision {
			return
		}
		t.decimal, t.scale, t.column = true, s.Scale, dataType{kindDecimal, s.Precision, s.Scale}
		if s.Precision > maxDigits {
			t.column = dataType{kind: kindString}
		}
	}
}

// only returns the one branch of a union that is not null, if it has just one.
func (t *avroType) only() (branch *avroType) {
	for _, m := range t.members {
		if m.op != avroNull {
			if branch != nil {
				return nil
			}
			branch = m.avroType
		}
	}
	return branch
}

// avro makes the node for a type in Avro's binary encoding. A string for a type that has others inside it is JSON text.
func (r *room) avro(t *avroType, depth int) (n *node) {
	switch {
	case t.op < avroRecord:
		n = r.leaf(t.column)
	case t.op == avroUnion && t.only() != nil:
		n = r.avro(t.only(), depth)
		n.union = t.branches()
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

func (r *room) avroNested(t *avroType, depth int) *node {
	switch t.op {
	case avroArray:
		return listOf(r.avro(t.items, depth))
	case avroMap:
		return mapOf(r.text(), r.avro(t.items, depth))
	}
	var fields []field
	for _, m := range t.members {
		if m.op != avroNull && r.leaves >= 0 { // a null has no bytes, and needs no column
			fields = append(fields, field{node: r.avro(m.avroType, depth), name: m.name, aliases: m.aliases})
		}
	}
	n := r.structOf(fields)
	if t.op == avroUnion {
		n.union = t.branches()
	}
	return n
}

// branches numbers those of a union that are not null.
func (t *avroType) branches() []int {
	numbers, next := make([]int, len(t.members)), 0
	for i, m := range t.members {
		if numbers[i] = -1; m.op != avroNull {
			numbers[i], next = next, next+1
		}
	}
	return numbers
}
