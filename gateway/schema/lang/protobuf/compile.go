package protobuf

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile/ast"
	"github.com/bufbuild/protocompile/linker"
	"github.com/bufbuild/protocompile/options"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"github.com/bufbuild/protocompile/walk"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// parseText reads a .proto file. The compiler refuses "option map_entry", so it is hidden until the file is linked.
func parseText(name, text string) (u unit, err error) {
	if text, u.words, err = measure(text); err != nil {
		return u, err
	}
	handler := reporter.NewHandler(nil)
	tree, err := parser.Parse(name, strings.NewReader(text), handler)
	if err != nil {
		return u, positioned(err)
	}
	entries, imports := map[ast.Node]bool{}, 0
	for _, decl := range tree.Decls {
		if _, ok := decl.(*ast.ImportNode); ok {
			imports++
		}
		_ = ast.Walk(decl, &ast.SimpleVisitor{DoVisitMessageNode: func(m *ast.MessageNode) error {
			entries[m] = m != decl && hideMapEntry(m)
			return nil
		}})
	}
	if imports > maxFiles {
		return u, fmt.Errorf("a schema may have %d files", maxFiles)
	}
	if u.Result, err = parser.ResultFromAST(tree, true, handler); err != nil {
		return u, positioned(err)
	}
	u.spelledOut = map[*descriptorpb.DescriptorProto]bool{}
	return u, walk.DescriptorProtos(u.FileDescriptorProto(), func(_ protoreflect.FullName, d proto.Message) error {
		if m, ok := d.(*descriptorpb.DescriptorProto); ok && entries[u.MessageNode(m)] {
			u.spelledOut[m] = true
		}
		return nil
	})
}

func hideMapEntry(m *ast.MessageNode) (entry bool) {
	m.Decls = slices.DeleteFunc(slices.Clone(m.Decls), func(decl ast.MessageElement) bool {
		o, ok := decl.(*ast.OptionNode)
		if !ok || len(o.Name.Parts) != 1 || o.Name.Parts[0].Value() != "map_entry" {
			return false
		}
		entry = o.Val.Value() == ast.Identifier("true")
		return entry || o.Val.Value() == ast.Identifier("false")
	})
	return entry
}

// link resolves a file's names and reads its options, in place.
func (l *loader) link(u unit, symbols *linker.Symbols) (linker.File, error) {
	var imports linker.Files
	for _, name := range u.FileDescriptorProto().Dependency {
		imports = append(imports, l.linked[name])
	}
	handler := reporter.NewHandler(nil)
	file, err := linker.Link(u.Result, imports, symbols, handler)
	if err != nil {
		return nil, positioned(err)
	}
	if _, err := options.InterpretOptions(file, handler); err != nil {
		return nil, positioned(err)
	}
	for m := range u.spelledOut {
		if m.Options == nil {
			m.Options = &descriptorpb.MessageOptions{}
		}
		m.Options.MapEntry = proto.Bool(true)
	}
	if err := file.ValidateOptions(handler, symbols); err != nil {
		return nil, positioned(err)
	}
	return file, nil
}

// moveEntriesLast reorders a copy of a text's messages, so that a map<K, V> takes no message's index.
func moveEntriesLast(u unit, original, copied []*descriptorpb.DescriptorProto) {
	if u.AST() == nil {
		return
	}
	var counted, implied []*descriptorpb.DescriptorProto
	for i, m := range original {
		moveEntriesLast(u, m.NestedType, copied[i].NestedType)
		if m.GetOptions().GetMapEntry() && !u.spelledOut[m] {
			implied = append(implied, copied[i])
		} else {
			counted = append(counted, copied[i])
		}
	}
	copy(copied, append(counted, implied...))
}

// textError is a mistake at a place in a text.
type textError struct {
	line, column int
	cause        error
}

func (e *textError) Error() string {
	return fmt.Sprintf("line %d, column %d: %.1024v", e.line, e.column, e.cause)
}

func positioned(err error) error {
	if at, ok := errors.AsType[reporter.ErrorWithPos](err); ok && at.GetPosition().Line > 0 {
		return &textError{at.GetPosition().Line, at.GetPosition().Col, at.Unwrap()}
	}
	return err
}

// withoutPosition is for a text that the client has not seen.
func withoutPosition(err error) error {
	if at, ok := errors.AsType[*textError](err); ok {
		return at.cause
	}
	return err
}
