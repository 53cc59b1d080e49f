package protobuf

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/bufbuild/protocompile/linker"
	"github.com/bufbuild/protocompile/parser"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

// loader builds a file and what it imports, each once. An import is
// one of texts, one of set, or built in, and nothing else is ever read.
type loader struct {
	texts map[string]string
	set   map[string]*descriptorpb.FileDescriptorProto

	files protoregistry.Files
	// reach is the number of files that importing one makes visible, and 0 while it is being loaded.
	reach   map[string]int
	census  census // of the imports
	lookups int
	// declarations is those of the last root, with its imports.
	declarations int
	// linked is the compiler's form of the files. It is nil if there is no text to compile.
	linked  map[string]linker.File
	symbols linker.Symbols
}

// unit is a file whose names are not yet resolved.
type unit struct {
	parser.Result
	words int // of its text
	// spelledOut has the messages that a text marks as a map's entry.
	spelledOut map[*descriptorpb.DescriptorProto]bool
}

func newLoader() *loader {
	return &loader{texts: map[string]string{}, reach: map[string]int{}, linked: map[string]linker.File{}}
}

// root builds a schema's own file. It leaves no trace of it, so it may be called again.
func (l *loader) root(text string) (protoreflect.FileDescriptor, error) {
	u, err := read(rootName, text)
	if err != nil {
		return nil, err
	}
	if _, err := l.imports(u); err != nil {
		return nil, err
	}
	census := l.census
	if err := census.file(u.FileDescriptorProto()); err != nil {
		return nil, err
	}
	l.declarations = census.declarations
	if u.AST() != nil {
		if _, err := l.link(u, &linker.Symbols{}); err != nil {
			return nil, err
		}
	}
	return l.build(u)
}

// imports loads what a file imports, and returns the file's reach.
func (l *loader) imports(u unit) (reach int, _ error) {
	f, visible := u.FileDescriptorProto(), 1
	for _, name := range f.Dependency {
		if err := l.need(name); err != nil {
			return 0, fmt.Errorf("import %.128q: %w", name, err)
		}
		if visible += l.reach[name]; visible > maxVisible {
			return 0, fmt.Errorf("its imports, with their public ones, are more than %d", maxVisible)
		}
	}
	if u.AST() != nil {
		if err := l.mendOptions(f); err != nil {
			return 0, err
		}
	}
	if l.lookups += u.words * (strings.Count(f.GetPackage(), ".") + 2) * visible; l.lookups > maxLookups {
		return 0, errors.New("it has too many names to look for in so many imports")
	}
	for _, i := range f.PublicDependency {
		if i >= 0 && int(i) < len(f.Dependency) {
			reach += l.reach[f.Dependency[i]]
		}
	}
	return reach + 1, nil
}

func (l *loader) need(name string) error {
	switch reach, met := l.reach[name]; {
	case reach > 0:
		return nil
	case met:
		return errors.New("it imports itself")
	case len(l.reach) >= maxFiles:
		return fmt.Errorf("a schema may have %d files", maxFiles)
	}
	l.reach[name] = 0
	u, err := l.find(name)
	if err != nil {
		return err
	}
	if l.reach[name], err = l.imports(u); err != nil {
		return err
	}
	if err := l.census.file(u.FileDescriptorProto()); err != nil {
		return err
	}
	if l.linked != nil {
		if l.linked[name], err = l.link(u, &l.symbols); err != nil {
			return err
		}
	}
	file, err := l.build(u)
	if err != nil {
		return err
	}
	return l.files.RegisterFile(file)
}

func (l *loader) find(name string) (unit, error) {
	if f := l.set[name]; f != nil {
		return unit{Result: parser.ResultWithoutAST(f)}, nil
	}
	// Options are read with the library's descriptor.proto, so a client's own copy could only disagree.
	if text, found := l.texts[name]; found && name != descriptorpb.File_google_protobuf_descriptor_proto.Path() {
		return read(name, text)
	}
	return builtIn(name)
}

// read takes a text in either form.
func read(name, text string) (unit, error) {
	raw, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return parseText(name, text)
	}
	f := &descriptorpb.FileDescriptorProto{}
	if err := unmarshal(raw, f, &protoregistry.Types{}); err != nil {
		return unit{}, fmt.Errorf("it is neither a .proto file nor a FileDescriptorProto in base64: %w", err)
	}
	f.Name, f.SourceCodeInfo = &name, nil
	return unit{Result: parser.ResultWithoutAST(f)}, nil
}

// unmarshal takes its extensions from the caller: those that this program happens to link are no tenant's.
func unmarshal(raw []byte, into proto.Message, extensions protoregistry.ExtensionTypeResolver) error {
	return proto.UnmarshalOptions{Resolver: extensions, RecursionLimit: maxNesting, AllowPartial: true}.Unmarshal(raw, into)
}

// build validates a file. What it returns holds nothing of the compiler's, which is far larger.
func (l *loader) build(u unit) (protoreflect.FileDescriptor, error) {
	raw, err := proto.MarshalOptions{Deterministic: true, AllowPartial: true}.Marshal(u.FileDescriptorProto())
	if err != nil {
		return nil, err
	}
	f := &descriptorpb.FileDescriptorProto{}
	if err := unmarshal(raw, f, &protoregistry.Types{}); err != nil {
		return nil, err
	}
	moveEntriesLast(u, u.FileDescriptorProto().MessageType, f.MessageType)
	file, err := protodesc.NewFile(f, &l.files)
	if err != nil {
		return nil, err
	}
	return file, checkRequired(file.Messages())
}

func checkRequired(messages protoreflect.MessageDescriptors) error {
	for m := range each(messages) {
		required := 0
		for f := range each(m.Fields()) {
			if f.Cardinality() == protoreflect.Required {
				required++
			}
		}
		if required > maxRequired {
			return fmt.Errorf("message %s has more than %d required fields", m.FullName(), maxRequired)
		}
		if err := checkRequired(m.Messages()); err != nil {
			return err
		}
	}
	return nil
}
