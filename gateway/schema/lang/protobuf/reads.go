package protobuf

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"sluice/gateway/schema/lang"
)

// Reads implements lang.Schema, by the rules of Confluent's registry. Messages are matched by name, and fields by number.
func (s *Schema) Reads(writer lang.Schema) []lang.Conflict {
	w, ok := writer.(*Schema)
	if !ok {
		return []lang.Conflict{{Rule: "SCHEMA_TYPE_CHANGED", Detail: "the reader is Protobuf, and the writer is not"}}
	}
	c := comparison{met: map[pair]bool{}}
	if s.file.Package() != w.file.Package() {
		c.addf(nil, "PACKAGE_CHANGED", "the reader's package is %q, and the writer's %q", s.file.Package(), w.file.Package())
	}
	c.messages(s.holder().Messages(), w.holder().Messages())
	for i := 0; i < len(c.pending) && len(c.conflicts) < lang.MaxConflicts; i++ {
		c.message(c.pending[i].reader, c.pending[i].writer)
	}
	return c.conflicts
}

type pair struct {
	reader, writer protoreflect.MessageDescriptor
}

// comparison compares each pair of messages once.
type comparison struct {
	met       map[pair]bool
	pending   []pair
	conflicts []lang.Conflict
}

func (c *comparison) addf(at protoreflect.Descriptor, rule, format string, args ...any) {
	if len(c.conflicts) == lang.MaxConflicts {
		return
	}
	conflict := lang.Conflict{Rule: rule, Detail: fmt.Sprintf(format, args...)}
	if at != nil {
		conflict.Field = localName(at)
	}
	c.conflicts = append(c.conflicts, conflict)
}

// localName is a full name without its package.
func localName(d protoreflect.Descriptor) string {
	return strings.TrimPrefix(string(d.FullName()[len(d.ParentFile().Package()):]), ".")
}

func (c *comparison) later(p pair) {
	if !c.met[p] {
		c.met[p], c.pending = true, append(c.pending, p)
	}
}

func (c *comparison) messages(reader, writer protoreflect.MessageDescriptors) {
	for w := range each(writer) {
		switch r := reader.ByName(w.Name()); {
		case w.IsMapEntry():
		case r == nil:
			c.addf(w, "MESSAGE_REMOVED", "the writer has this message, and the reader does not")
		default:
			c.later(pair{r, w})
		}
	}
}

func (c *comparison) message(reader, writer protoreflect.MessageDescriptor) {
	// A oneof may go whole: its name and all of its fields.
	kept := map[protoreflect.OneofDescriptor]bool{}
	for w := range each(writer.Fields()) {
		if o := oneofOf(w); o != nil && (reader.Fields().ByNumber(w.Number()) != nil || reader.Oneofs().ByName(o.Name()) != nil) {
			kept[o] = true
		}
	}
	for w := range each(writer.Fields()) {
		switch r := reader.Fields().ByNumber(w.Number()); {
		case r != nil:
			c.field(r, r, w)
		case kept[oneofOf(w)]:
			c.addf(w, "ONEOF_FIELD_REMOVED", "the writer has field %d in oneof %s, and the reader does not have it", w.Number(), oneofOf(w).Name())
		case w.Cardinality() == protoreflect.Required:
			c.addf(w, "REQUIRED_FIELD_REMOVED", "the writer requires field %d, and the reader does not have it", w.Number())
		}
	}
	for r := range each(reader.Fields()) {
		if r.Cardinality() == protoreflect.Required && writer.Fields().ByNumber(r.Number()) == nil {
			c.addf(r, "REQUIRED_FIELD_ADDED", "the reader requires field %d, and the writer does not have it", r.Number())
		}
	}
	for o := range each(reader.Oneofs()) {
		c.oneof(o, writer)
	}
	c.messages(reader.Messages(), writer.Messages())
}

// oneof refuses to join fields that the writer may set together, since the reader would keep only one.
func (c *comparison) oneof(reader protoreflect.OneofDescriptor, writer protoreflect.MessageDescriptor) {
	var free []protoreflect.FieldDescriptor
	oneofs := map[protoreflect.OneofDescriptor]bool{}
	var moved protoreflect.FieldDescriptor
	for r := range each(reader.Fields()) {
		switch w := writer.Fields().ByNumber(r.Number()); {
		case w == nil:
		case oneofOf(w) == nil:
			free, moved = append(free, r), r
		default:
			if oneofs[oneofOf(w)] = true; moved == nil && oneofOf(w).Name() != reader.Name() {
				moved = r
			}
		}
	}
	switch {
	case len(free) > 1:
		c.addf(reader, "MULTIPLE_FIELDS_MOVED_TO_ONEOF", "the writer may set both %s and %s, and the reader keeps only one", free[0].Name(), free[1].Name())
	case len(free)+len(oneofs) > 1:
		c.addf(moved, "FIELD_MOVED_TO_EXISTING_ONEOF", "the writer may set it beside another field of the reader's oneof %s, which keeps only one", reader.Name())
	}
}

// field compares two fields, or the keys or the values of two maps, and reports at the reader's field.
func (c *comparison) field(at, reader, writer protoreflect.FieldDescriptor) {
	differs := func(rule string) {
		c.addf(at, rule, "the reader's field %d has %s, and the writer's %s", at.Number(), describe(reader), describe(writer))
	}
	switch {
	case kindOf(reader) != kindOf(writer):
		differs("FIELD_KIND_CHANGED")
	case reader.IsMap():
		c.field(at, reader.MapKey(), writer.MapKey())
		c.field(at, reader.MapValue(), writer.MapValue())
	case reader.Message() != nil && localName(reader.Message()) != localName(writer.Message()):
		differs("FIELD_NAMED_TYPE_CHANGED")
	case reader.Message() != nil:
		c.later(pair{reader.Message(), writer.Message()})
	case encodingOf(reader.Kind()) != encodingOf(writer.Kind()):
		differs("FIELD_SCALAR_KIND_CHANGED")
	case encodingOf(reader.Kind()) != protoreflect.BytesKind && labelOf(reader) != "" && labelOf(writer) != "" && labelOf(reader) != labelOf(writer):
		c.addf(at, "FIELD_NUMERIC_LABEL_CHANGED", "the reader's field %d is %s, and the writer's %s", at.Number(), labelOf(reader), labelOf(writer))
	}
}

func describe(f protoreflect.FieldDescriptor) string {
	if kind := kindOf(f); kind == "map" {
		return "a map"
	} else if kind != "scalar" {
		return kind + " " + string(f.Message().FullName())
	}
	return "type " + strings.TrimPrefix(typeOf(f), ".")
}

func kindOf(f protoreflect.FieldDescriptor) string {
	switch {
	case f.IsMap():
		return "map"
	case f.Message() != nil:
		return f.Kind().String()
	default:
		return "scalar"
	}
}

// encodingOf is the same for the scalars that can read each other's bytes.
func encodingOf(kind protoreflect.Kind) protoreflect.Kind {
	switch kind {
	case protoreflect.Int32Kind, protoreflect.Uint32Kind, protoreflect.Uint64Kind, protoreflect.BoolKind, protoreflect.EnumKind:
		return protoreflect.Int64Kind
	case protoreflect.Sint32Kind:
		return protoreflect.Sint64Kind
	case protoreflect.Sfixed32Kind:
		return protoreflect.Fixed32Kind
	case protoreflect.Sfixed64Kind:
		return protoreflect.Fixed64Kind
	case protoreflect.StringKind:
		return protoreflect.BytesKind
	default:
		return kind
	}
}
