package protobuf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// container is a file or a message.
type container interface {
	Messages() protoreflect.MessageDescriptors
	Enums() protoreflect.EnumDescriptors
	Extensions() protoreflect.ExtensionDescriptors
}

// statement is a part of a scope. Its rank is the index of the message that must not be declared before it.
type statement struct {
	rank  int
	print func()
}

// scope prints messages, enums, fields, oneofs and extensions, in that order. But a proto2 group
// declares its message where its field is, so a scope that has one is ordered by its messages' indexes.
func (p *printer) scope(c container, own protoreflect.FieldDescriptors) {
	messages := slices.Collect(each(c.Messages()))
	for len(messages) > 0 && own != nil && messages[len(messages)-1].IsMapEntry() {
		messages = messages[:len(messages)-1] // no index depends on it, so map<K, V> will do
	}
	var fields []protoreflect.FieldDescriptor
	if own != nil {
		fields = slices.Collect(each(own))
	}
	extensions := slices.Collect(each(c.Extensions()))
	groups := map[protoreflect.MessageDescriptor]bool{}
	for _, f := range slices.Concat(fields, extensions) {
		if p.isGroup(f) {
			groups[f.Message()] = true
		}
	}
	if len(groups) == 0 {
		p.sortFields(fields, extensions)
	}

	var statements []statement
	for i, m := range messages {
		if !groups[m] && (!p.normalize || !m.IsMapEntry()) {
			statements = append(statements, statement{i, func() { p.block("message "+string(m.Name()), func() { p.message(m) }) }})
		}
	}
	for _, e := range ordered(p.normalize, c.Enums(), byName) {
		statements = append(statements, statement{len(messages), func() { p.enum(e) }})
	}
	statements = slices.Concat(statements, p.fieldStatements(fields, len(messages)), p.fieldStatements(extensions, len(messages)))
	slices.SortStableFunc(statements, func(a, b statement) int { return cmp.Compare(a.rank, b.rank) })
	for _, s := range statements {
		s.print()
	}
}

// sortFields puts oneofs last even if it does not normalize, since Java's serializer sends them so.
func (p *printer) sortFields(fields, extensions []protoreflect.FieldDescriptor) {
	if p.normalize {
		slices.SortFunc(fields, func(a, b protoreflect.FieldDescriptor) int { return cmp.Compare(a.Number(), b.Number()) })
		slices.SortFunc(extensions, func(a, b protoreflect.FieldDescriptor) int {
			return cmp.Or(cmp.Compare(a.ContainingMessage().FullName(), b.ContainingMessage().FullName()), cmp.Compare(a.Number(), b.Number()))
		})
	}
	place := map[protoreflect.OneofDescriptor]int{nil: 0}
	for _, f := range fields {
		if _, met := place[oneofOf(f)]; !met {
			place[oneofOf(f)] = len(place)
		}
	}
	slices.SortStableFunc(fields, func(a, b protoreflect.FieldDescriptor) int { return cmp.Compare(place[oneofOf(a)], place[oneofOf(b)]) })
}

// oneofOf leaves out the oneof that a descriptor invents for an optional field of proto3.
func oneofOf(f protoreflect.FieldDescriptor) protoreflect.OneofDescriptor {
	if o := f.ContainingOneof(); o != nil && !o.IsSynthetic() {
		return o
	}
	return nil
}

func (p *printer) isGroup(f protoreflect.FieldDescriptor) bool {
	return p.syntax == protoreflect.Proto2 && f.Kind() == protoreflect.GroupKind
}

// fieldStatements gives each the rank of the next group. counted is the number of messages that take an index.
func (p *printer) fieldStatements(fields []protoreflect.FieldDescriptor, counted int) (statements []statement) {
	rank, end := counted, len(fields)
	for i, f := range slices.Backward(fields) {
		if p.isGroup(f) {
			rank = f.Message().Index()
		}
		if i > 0 && together(fields[i-1], f) {
			continue
		}
		run := fields[i:end]
		statements, end = append(statements, statement{rank, func() { p.run(run, counted) }}), i
	}
	slices.Reverse(statements)
	return statements
}

func together(a, b protoreflect.FieldDescriptor) bool {
	return oneofOf(a) != nil && oneofOf(a) == oneofOf(b)
}

// run prints a field, an extension, or the fields of a oneof.
func (p *printer) run(fields []protoreflect.FieldDescriptor, counted int) {
	switch f := fields[0]; {
	case f.IsExtension():
		p.block("extend ."+string(f.ContainingMessage().FullName()), func() { p.field(f, counted) })
	case oneofOf(f) != nil:
		p.block("oneof "+string(oneofOf(f).Name()), func() {
			p.optionStatements(oneofOf(f))
			for _, member := range fields {
				p.field(member, counted)
			}
		})
	default:
		p.field(f, counted)
	}
}

func (p *printer) field(f protoreflect.FieldDescriptor, counted int) {
	var options []string
	if f.HasDefault() && f.Enum() != nil {
		options = append(options, "default = "+string(f.DefaultEnumValue().Name()))
	} else if f.HasDefault() {
		options = append(options, "default = "+p.value(f, f.Default()))
	}
	if !f.IsExtension() && f.HasJSONName() && f.JSONName() != jsonName(f.Name()) {
		options = append(options, "json_name = "+quote(f.JSONName(), true))
	}
	tail := fmt.Sprintf(" = %d%s", f.Number(), bracketed(append(options, p.options(f.Options())...)))
	label := labelOf(f)
	if label != "" {
		label += " "
	}
	switch {
	case p.isGroup(f):
		p.block(label+"group "+string(f.Message().Name())+tail, func() { p.message(f.Message()) })
	case f.IsMap() && (p.normalize || f.Message().Index() >= counted):
		p.linef("map<%s, %s> %s%s;", typeOf(f.MapKey()), typeOf(f.MapValue()), f.Name(), tail)
	default:
		p.linef("%s%s %s%s;", label, typeOf(f), f.Name(), tail)
	}
}

// labelOf is the word before a field's type, if it has one.
func labelOf(f protoreflect.FieldDescriptor) string {
	switch syntax := f.ParentFile().Syntax(); {
	case f.Cardinality() == protoreflect.Repeated:
		return "repeated"
	case syntax == protoreflect.Editions:
		return ""
	case f.Cardinality() == protoreflect.Required:
		return "required"
	case f.HasOptionalKeyword():
		return "optional"
	default:
		return ""
	}
}

func typeOf(f protoreflect.FieldDescriptor) string {
	switch {
	case f.Message() != nil:
		return "." + string(f.Message().FullName())
	case f.Enum() != nil:
		return "." + string(f.Enum().FullName())
	default:
		return f.Kind().String()
	}
}

// jsonName is the one that a field has unless it is given another. Some descriptors spell it out, and some do not.
func jsonName(name protoreflect.Name) string {
	words := strings.Split(string(name), "_")
	for i, word := range words {
		if i > 0 && word != "" {
			words[i] = strings.ToUpper(word[:1]) + word[1:]
		}
	}
	return strings.Join(words, "")
}
