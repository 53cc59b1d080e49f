package avro

import (
	"math"
	"strings"
)

// Kind is one of Avro's types.
type Kind uint8

// The kinds. Those up to String are primitive.
const (
	Null Kind = iota
	Boolean
	Int
	Long
	Float
	Double
	Bytes
	String
	Record
	Enum
	Fixed
	Array
	Map
	Union
)

func (k Kind) String() string {
	return [...]string{"null", "boolean", "int", "long", "float", "double", "bytes", "string", "record", "enum", "fixed", "array", "map", "union"}[k]
}

func (k Kind) named() bool { return k == Record || k == Enum || k == Fixed }

func primitive(word string) (Kind, bool) {
	for k := Null; k <= String; k++ {
		if word == k.String() {
			return k, true
		}
	}
	return 0, false
}

// Type is a node of a schema. All uses of a named type share one.
type Type struct {
	Kind Kind
	// Name, which has no dot, and Namespace are those of a Record, an Enum or a Fixed.
	Name, Namespace string

	Fields   []Field  // of a Record
	Symbols  []string // of an Enum
	Size     int      // of a Fixed
	Items    *Type    // of an Array, and the values of a Map
	Branches []*Type  // of a Union

	// Logical is the logical type, and empty unless it is one of the specification's and is valid here.
	Logical          string
	Precision, Scale int // of a decimal

	annotations
	aliases       []name
	isError       bool           // a record whose type is written "error"
	defaultSymbol string         // empty if there is none
	index         map[string]int // into Fields or Symbols

	state state
	// occupied is the fields that take up bytes, and empty says that a record has none.
	occupied []*Field
	empty    bool
}

// state is how far a named type has come.
type state uint8

const (
	used state = iota // before its definition
	defining
	defined
	measured
)

// Field is a field of a record.
type Field struct {
	Name    string
	Type    *Type
	Aliases []string
	// Default is JSON, and empty if there is none. It need not fit the type.
	Default string

	annotations
	fallback *value // Default, parsed
	order    string // empty for ascending
}

// annotations are what does not bear on the encoding.
type annotations struct {
	doc        *string
	properties []member
}

type name struct{ space, local string }

// qualify gives the namespace to a name that has none of its own.
func qualify(word, space string) name {
	if dot := strings.LastIndexByte(word, '.'); dot >= 0 {
		return name{word[:dot], word[dot+1:]}
	}
	return name{space, word}
}

func (n name) String() string {
	if n.space == "" {
		return n.local
	}
	return n.space + "." + n.local
}

func (t *Type) name() name { return name{t.Namespace, t.Name} }

// String is the full name of a named type, and otherwise its kind.
func (t *Type) String() string {
	if t.Name != "" {
		return t.name().String()
	}
	return t.Kind.String()
}

// Property is the value of a property that is a string, such as java-class, and otherwise empty.
func (t *Type) Property(key string) string {
	text, _ := (&value{members: t.properties}).get(key).asString()
	return text
}

// measure finds what takes up no bytes. A record that contains itself counts as taking some.
func (t *Type) measure() {
	if t.Kind != Record || t.state == measured {
		return
	}
	t.state = measured
	for i := range t.Fields {
		f := &t.Fields[i]
		if f.Type.measure(); !f.Type.takesNoBytes() {
			t.occupied = append(t.occupied, f)
		}
	}
	t.empty = len(t.occupied) == 0
}

func (t *Type) takesNoBytes() bool {
	return t.Kind == Null || t.empty || t.Kind == Fixed && t.Size == 0
}

// maxPrecision is that of PostgreSQL's widest column. Decoding a decimal takes a power of ten.
const maxPrecision = 1000

// setLogical ignores a logical type that is unknown or invalid, as the specification asks.
func (t *Type) setLogical(definition *value) {
	logical, _ := definition.get("logicalType").asString()
	valid := false
	switch logical {
	case "date", "time-millis":
		valid = t.Kind == Int
	case "time-micros", "timestamp-millis", "timestamp-micros", "timestamp-nanos",
		"local-timestamp-millis", "local-timestamp-micros", "local-timestamp-nanos":
		valid = t.Kind == Long
	case "uuid":
		valid = t.Kind == String || t.Kind == Fixed && t.Size == 16
	case "duration":
		valid = t.Kind == Fixed && t.Size == 12
	case "big-decimal":
		valid = t.Kind == Bytes
	case "decimal":
		precision, _ := definition.get("precision").asInt()
		scale, isInt := definition.get("scale").asInt()
		fits := t.Kind == Bytes || t.Kind == Fixed && float64(precision) <= math.Floor(math.Log10(2)*(8*float64(t.Size)-1))
		valid = fits && (isInt || definition.get("scale") == nil) && 0 < precision && precision <= maxPrecision && 0 <= scale && scale <= precision
		if valid {
			t.Precision, t.Scale = precision, scale
		}
	}
	if valid {
		t.Logical = logical
	}
}
