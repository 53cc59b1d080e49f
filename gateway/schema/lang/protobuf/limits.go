package protobuf

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/types/descriptorpb"
)

const (
	// maxNesting bounds brackets of every sort in a text, and the parts of a name. Both are parsed by recursion.
	maxNesting = 64
	// maxNameBytes bounds a full name, of which every declaration inside it gets a copy.
	maxNameBytes = 512
	// These bound one message or enum. Linking is quadratic in them.
	maxMembers         = 8192 // fields or values
	maxReservedNames   = 1024
	maxExtensionRanges = 64
	maxRequired        = 1024
	// These bound a schema with all that it imports.
	maxDeclarations = 50_000
	maxFiles        = 320
	maxLookups      = 20_000_000 // of a name in a file
	// maxVisible bounds the files that one can see, each as often as public imports lead to it. The libraries walk every path.
	maxVisible      = 1024
	maxPrintedBytes = 4 << 20

	maxLineBytes    = 2048
	maxPayloadDepth = 100 // as in Protobuf's own readers
)

// measure bounds a text before the parser sees it, and counts its words. It also folds very long lines,
// which moves the places that errors name: the compiler finds each column by reading from the line's start.
func measure(text string) (folded string, words int, _ error) {
	var out strings.Builder
	var copied, line int
	var outer []int // for each open bracket, the bytes of the names outside it
	var scope, name, parts int
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '/' || c == '"' || c == '\'':
			if i = endOfOpaque(text, i); text[i] == '\n' {
				line = i
			}
		case c == '{' || c == '[' || c == '<':
			outer, scope, name, parts = append(outer, scope), scope+name, 0, 0
		case (c == '}' || c == ']' || c == '>') && len(outer) > 0:
			outer, scope, name, parts = outer[:len(outer)-1], outer[len(outer)-1], 0, 0
		case c == ';' || c == '=' || c == ',' || c == ':':
			name, parts = 0, 0
		case c == '\n':
			line = i
		case c == '.':
			parts++
		case inWord(c):
			if name++; i == 0 || !inWord(text[i-1]) {
				words++
			}
		}
		// A statement may hold three full names: a method's has its own and those of two messages.
		if len(outer) > maxNesting || parts > maxNesting || scope+name > 3*maxNameBytes {
			return "", 0, fmt.Errorf("line %d: brackets and the parts of a name may be nested %d deep, and a full name may have %d bytes",
				1+strings.Count(text[:i], "\n"), maxNesting, maxNameBytes)
		}
		if i-line > maxLineBytes && strings.IndexByte(";,{}", text[i]) >= 0 {
			out.WriteString(text[copied:i+1] + "\n")
			copied, line = i+1, i
		}
	}
	return out.String() + text[copied:], words, nil
}

func inWord(c byte) bool {
	return c == '_' || c >= '0' && c <= '9' || c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z'
}

// endOfOpaque is the last byte of the comment or the string that begins at i.
func endOfOpaque(text string, i int) int {
	after := func(end string) int {
		if n := strings.Index(text[i+2:], end); n >= 0 {
			return i + 1 + n + len(end)
		}
		return len(text) - 1
	}
	switch {
	case strings.HasPrefix(text[i:], "//"):
		return after("\n")
	case strings.HasPrefix(text[i:], "/*"):
		return after("*/")
	case text[i] == '/':
		return i
	}
	quote := text[i]
	for i++; i < len(text) && text[i] != quote && text[i] != '\n'; i++ {
		if text[i] == '\\' {
			i++
		}
	}
	return min(i, len(text)-1)
}

// census counts declarations, and keeps the first limit that they pass.
type census struct {
	declarations int
	err          error
}

func (c *census) file(f *descriptorpb.FileDescriptorProto) error {
	scope := c.declare(0, f.GetPackage())
	c.scope(scope, f.MessageType, f.EnumType, f.Extension)
	for _, s := range f.Service {
		inner := c.declare(scope, s.GetName())
		for _, m := range s.Method {
			c.declare(inner, m.GetName())
		}
	}
	return c.err
}

// declare is given the length of the scope's name, and returns that of the declaration's.
func (c *census) declare(scope int, name string) int {
	switch c.declarations++; {
	case c.err != nil:
	case scope+len(name) > maxNameBytes:
		c.err = fmt.Errorf("the full name of %.64q has more than %d bytes", name, maxNameBytes)
	case c.declarations > maxDeclarations:
		c.err = fmt.Errorf("with all that it imports, a schema may have %d declarations", maxDeclarations)
	}
	return scope + len(name) + 1
}

func (c *census) bound(name string, n, most int, what string) {
	if c.err == nil && n > most {
		c.err = fmt.Errorf("%s has more than %d %s", name, most, what)
	}
}

func (c *census) scope(scope int, messages []*descriptorpb.DescriptorProto, enums []*descriptorpb.EnumDescriptorProto, extensions []*descriptorpb.FieldDescriptorProto) {
	for _, x := range extensions {
		c.declare(scope, x.GetName())
	}
	for _, e := range enums {
		c.declare(scope, e.GetName())
		c.bound(e.GetName(), len(e.Value), maxMembers, "values")
		c.bound(e.GetName(), len(e.ReservedName), maxReservedNames, "reserved names")
		for _, v := range e.Value {
			c.declare(scope, v.GetName())
		}
	}
	for _, m := range messages {
		inner := c.declare(scope, m.GetName())
		for _, f := range m.Field {
			c.declare(inner, f.GetName())
		}
		for _, o := range m.OneofDecl {
			c.declare(inner, o.GetName())
		}
		c.bound(m.GetName(), len(m.Field), maxMembers, "fields")
		c.bound(m.GetName(), len(m.ReservedName), maxReservedNames, "reserved names")
		c.bound(m.GetName(), len(m.ExtensionRange), maxExtensionRanges, "extension ranges")
		c.scope(inner, m.NestedType, m.EnumType, m.Extension)
	}
}
