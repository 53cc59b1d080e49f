package protobuf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// printer writes a file as text. Every type has its full name, so that no two spellings of one differ.
type printer struct {
	optionPrinter
	syntax protoreflect.Syntax
	// normalize sorts all whose order means nothing.
	normalize bool
	out       strings.Builder
	depth     int
}

func printFile(file protoreflect.FileDescriptor, normalize bool) (string, error) {
	p := &printer{syntax: file.Syntax(), normalize: normalize}
	if err := p.prepare(file); err != nil {
		return "", err
	}
	p.header(file)
	p.optionStatements(file)
	p.scope(file, nil)
	for _, s := range ordered(p.normalize, file.Services(), byName) {
		p.service(s)
	}
	return p.out.String(), p.err
}

func (p *printer) linef(format string, args ...any) {
	if p.out.Len() > maxPrintedBytes {
		p.err = fmt.Errorf("with its types named in full, it has more than %d bytes", maxPrintedBytes)
		return
	}
	p.out.WriteString(strings.Repeat("  ", p.depth))
	fmt.Fprintf(&p.out, format+"\n", args...)
}

func (p *printer) block(head string, body func()) {
	if p.depth == 0 {
		p.linef("")
	}
	p.linef("%s {", head)
	p.depth++
	body()
	p.depth--
	p.linef("}")
}

// ordered copies a list, and sorts the copy if asked to.
func ordered[T any](sort bool, l list[T], compare func(a, b T) int) []T {
	items := slices.Collect(each(l))
	if sort {
		slices.SortStableFunc(items, compare)
	}
	return items
}

func byName[T protoreflect.Descriptor](a, b T) int { return cmp.Compare(a.Name(), b.Name()) }

func byStart[N cmp.Ordered](a, b [2]N) int { return cmp.Compare(a[0], b[0]) }

func (p *printer) header(file protoreflect.FileDescriptor) {
	if edition, ok := file.(interface{ Edition() int32 }); ok && p.syntax == protoreflect.Editions {
		p.linef("edition = %q;", editionName(edition.Edition()))
	} else {
		p.linef("syntax = %q;", p.syntax)
	}
	if file.Package() != "" {
		p.linef("package %s;", file.Package())
	}
	imports := ordered(p.normalize, file.Imports(), func(a, b protoreflect.FileImport) int { return cmp.Compare(a.Path(), b.Path()) })
	if len(imports) > 0 {
		p.linef("")
	}
	for _, keyword := range []string{"import", "import public"} { // as Java's serializer has them
		for _, imported := range imports {
			if imported.IsPublic == (keyword != "import") {
				p.linef("%s %s;", keyword, quote(imported.Path(), true))
			}
		}
	}
}

func (p *printer) optionStatements(d protoreflect.Descriptor) {
	options := p.options(d.Options())
	if len(options) > 0 && p.depth == 0 {
		p.linef("")
	}
	for _, option := range options {
		p.linef("option %s;", option)
	}
}

func bracketed(options []string) string {
	if len(options) == 0 {
		return ""
	}
	return " [" + strings.Join(options, ", ") + "]"
}

func (p *printer) message(m protoreflect.MessageDescriptor) {
	p.optionStatements(m)
	for _, r := range ordered(p.normalize, m.ReservedRanges(), byStart) {
		p.linef("reserved %s;", span(int32(r[0]), int32(r[1])-1))
	}
	p.reservedNames(m.ReservedNames())
	p.scope(m, m.Fields())
	ranges := make([]int, m.ExtensionRanges().Len())
	for i := range ranges {
		ranges[i] = i
	}
	if p.normalize {
		slices.SortFunc(ranges, func(a, b int) int { return byStart(m.ExtensionRanges().Get(a), m.ExtensionRanges().Get(b)) })
	}
	for _, i := range ranges {
		r := m.ExtensionRanges().Get(i)
		p.linef("extensions %s%s;", span(int32(r[0]), int32(r[1])-1), bracketed(p.options(m.ExtensionRangeOptions(i))))
	}
}

func span(first, last int32) string {
	if first == last {
		return fmt.Sprint(first)
	}
	return fmt.Sprint(first, " to ", last)
}

func (p *printer) reservedNames(names protoreflect.Names) {
	for _, name := range ordered(p.normalize, names, cmp.Compare) {
		if p.syntax == protoreflect.Editions && name.IsValid() {
			p.linef("reserved %s;", name)
		} else {
			p.linef("reserved %s;", quote(string(name), true))
		}
	}
}

func (p *printer) enum(e protoreflect.EnumDescriptor) {
	p.block("enum "+string(e.Name()), func() {
		p.optionStatements(e)
		for _, r := range ordered(p.normalize, e.ReservedRanges(), byStart) {
			p.linef("reserved %s;", span(int32(r[0]), int32(r[1])))
		}
		p.reservedNames(e.ReservedNames())
		values := slices.Collect(each(e.Values()))
		if p.normalize { // the first is the default
			slices.SortStableFunc(values[1:], func(a, b protoreflect.EnumValueDescriptor) int { return cmp.Compare(a.Number(), b.Number()) })
		}
		for _, v := range values {
			p.linef("%s = %d%s;", v.Name(), v.Number(), bracketed(p.options(v.Options())))
		}
	})
}

func (p *printer) service(s protoreflect.ServiceDescriptor) {
	stream := map[bool]string{true: "stream "}
	p.block("service "+string(s.Name()), func() {
		p.optionStatements(s)
		for _, m := range ordered(p.normalize, s.Methods(), byName) {
			head := fmt.Sprintf("rpc %s(%s.%s) returns (%s.%s)", m.Name(),
				stream[m.IsStreamingClient()], m.Input().FullName(), stream[m.IsStreamingServer()], m.Output().FullName())
			if len(p.options(m.Options())) == 0 {
				p.linef("%s;", head)
			} else {
				p.block(head, func() { p.optionStatements(m) })
			}
		}
	})
}
