package protobuf

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bufbuild/protocompile/walk"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

// optionPrinter writes options and their values, in the order of their numbers. It does
// not use prototext, whose output is unstable by design. An option that no import declares is left out.
type optionPrinter struct {
	extensions *dynamicpb.Types
	// inner has the names that are declared below the top. Any might hide the start of an option's full name.
	inner   map[string]bool
	printed int // bytes of names
	err     error
}

func (p *optionPrinter) prepare(file protoreflect.FileDescriptor) error {
	files := &protoregistry.Files{}
	p.extensions, p.inner = dynamicpb.NewTypes(files), map[string]bool{}
	for _, f := range withImports(file) {
		if err := files.RegisterFile(f); err != nil {
			return err
		}
		for _, part := range strings.Split(string(f.Package()), ".")[1:] {
			p.inner[part] = true
		}
		_ = walk.Descriptors(f, func(d protoreflect.Descriptor) error {
			if d.FullName().Parent() != "" && (f == file || d.Parent() == f) {
				p.inner[string(d.Name())] = true
			}
			return nil
		})
	}
	return nil
}

// options returns each as "name = value".
func (p *optionPrinter) options(stored proto.Message) (options []string) {
	raw, err := proto.MarshalOptions{AllowPartial: true}.Marshal(stored)
	if len(raw) == 0 && err == nil {
		return nil
	}
	m := stored.ProtoReflect().Type().New()
	if err := cmp.Or(err, unmarshal(raw, m.Interface(), p.extensions)); err != nil {
		p.err = fmt.Errorf("an option is malformed: %w", err)
		return nil
	}
	for _, f := range populated(m) {
		name := string(f.Name())
		if first, _, _ := strings.Cut(string(f.FullName()), "."); f.IsExtension() && p.inner[first] {
			name = "(." + string(f.FullName()) + ")"
		} else if f.IsExtension() {
			name = "(" + string(f.FullName()) + ")"
		}
		for _, value := range p.values(f, m.Get(f)) {
			options = append(options, name+" = "+value)
		}
	}
	return options
}

func populated(m protoreflect.Message) (fields []protoreflect.FieldDescriptor) {
	for f := range m.Range {
		fields = append(fields, f)
	}
	slices.SortFunc(fields, func(a, b protoreflect.FieldDescriptor) int { return cmp.Compare(a.Number(), b.Number()) })
	return fields
}

func (p *optionPrinter) values(f protoreflect.FieldDescriptor, v protoreflect.Value) (values []string) {
	switch {
	case f.IsMap():
		for key, value := range v.Map().Range {
			values = append(values, fmt.Sprintf("{ key: %s, value: %s }", p.value(f.MapKey(), key.Value()), p.value(f.MapValue(), value)))
		}
		slices.Sort(values)
	case f.IsList():
		for element := range each(v.List()) {
			values = append(values, p.value(f, element))
		}
	default:
		values = []string{p.value(f, v)}
	}
	return values
}

func (p *optionPrinter) value(f protoreflect.FieldDescriptor, v protoreflect.Value) string {
	// A short number on the wire may stand for a long name.
	if p.printed > maxPrintedBytes {
		p.err = fmt.Errorf("its options have more than %d bytes", maxPrintedBytes)
		return ""
	}
	p.printed += len(f.FullName())
	switch f.Kind() {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return p.literal(v.Message())
	case protoreflect.StringKind:
		return quote(v.String(), true)
	case protoreflect.BytesKind:
		return quote(string(v.Bytes()), false)
	case protoreflect.FloatKind:
		return float(v.Float(), 32)
	case protoreflect.DoubleKind:
		return float(v.Float(), 64)
	case protoreflect.EnumKind:
		if named := f.Enum().Values().ByNumber(v.Enum()); named != nil {
			p.printed += len(named.Name())
			return string(named.Name())
		}
		return fmt.Sprint(int32(v.Enum()))
	default:
		return v.String()
	}
}

func (p *optionPrinter) literal(m protoreflect.Message) string {
	var members []string
	for _, f := range populated(m) {
		value := strings.Join(p.values(f, m.Get(f)), ", ")
		if f.Cardinality() == protoreflect.Repeated {
			value = "[" + value + "]"
		}
		members = append(members, f.TextName()+": "+value)
	}
	if len(members) == 0 {
		return "{}"
	}
	return "{ " + strings.Join(members, ", ") + " }"
}

// float has no plus in an exponent, which Java's parser would stop at.
func float(f float64, bits int) string {
	if f == 0 && math.Signbit(f) {
		return "-0.0"
	}
	return strings.ReplaceAll(strings.ToLower(strconv.FormatFloat(f, 'g', -1, bits)), "+", "")
}

// quote uses only the escapes that every parser knows. In text, what is printable stays as it is.
func quote(s string, text bool) string {
	var out strings.Builder
	out.WriteByte('"')
	for len(s) > 0 {
		r, n := utf8.DecodeRuneInString(s)
		switch {
		case r == '"' || r == '\\':
			out.WriteString(`\` + s[:n])
		case r == '\n':
			out.WriteString(`\n`)
		case unicode.IsPrint(r) && (r < utf8.RuneSelf || text && r != utf8.RuneError):
			out.WriteString(s[:n])
		default:
			n = 1
			fmt.Fprintf(&out, `\%03o`, s[0])
		}
		s = s[n:]
	}
	return out.String() + `"`
}

func editionName(edition int32) string {
	return strings.TrimPrefix(descriptorpb.Edition(edition).String(), "EDITION_")
}
