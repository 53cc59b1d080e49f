// Package protobuf is the language of Protocol Buffers.
package protobuf

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"sluice/gateway/schema/lang"
)

// Schema is a parsed file.
type Schema struct {
	file protoreflect.FileDescriptor
	text string
}

// Parse returns a *Schema.
func Parse(source lang.Source) (lang.Schema, error) {
	texts := map[string]string{"default": source.Text}
	for _, imported := range source.Imports {
		texts[imported.Name] = imported.Text
	}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(protocompile.ResolverFunc(func(name string) (r protocompile.SearchResult, _ error) {
		text, found := texts[name]
		if !found {
			return r, fmt.Errorf("no reference is named %q", name)
		}
		raw, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			r.Source = strings.NewReader(text)
			return r, nil
		}
		r.Proto = &descriptorpb.FileDescriptorProto{}
		err = proto.Unmarshal(raw, r.Proto)
		r.Proto.Name = &name
		return r, err
	}))}
	files, err := compiler.Compile(context.Background(), "default")
	if err != nil {
		return nil, err
	}
	return &Schema{file: files[0], text: source.Text}, nil
}

// Canonical implements lang.Schema.
func (s *Schema) Canonical() string { return s.text }

// Normalized implements lang.Schema.
func (s *Schema) Normalized() string { return s.text }

// Serialized is the file's FileDescriptorProto in base64, which Parse also reads.
func (s *Schema) Serialized() string {
	raw, _ := proto.MarshalOptions{Deterministic: true}.Marshal(protodesc.ToFileDescriptorProto(s.file))
	return base64.StdEncoding.EncodeToString(raw)
}

// Message finds a message by the indexes in Confluent's prefix. With none it is the first.
func (s *Schema) Message(indexes []int) (m protoreflect.MessageDescriptor, _ error) {
	if len(indexes) == 0 {
		indexes = []int{0}
	}
	messages := s.file.Messages()
	for _, i := range indexes {
		if i < 0 || i >= messages.Len() {
			return nil, errors.New("the schema has no message at those indexes")
		}
		m = messages.Get(i)
		messages = m.Messages()
	}
	return m, nil
}

// Reads implements lang.Schema.
func (s *Schema) Reads(writer lang.Schema) (conflicts []lang.Conflict) {
	for m := range each(writer.(*Schema).file.Messages()) {
		if s.file.Messages().ByName(m.Name()) == nil {
			conflicts = append(conflicts, lang.Conflict{Field: string(m.Name()), Rule: "MESSAGE_REMOVED", Detail: "the reader lacks the message"})
		}
	}
	return conflicts
}

// Check implements lang.Schema.
func (s *Schema) Check(payload []byte, message []int) error {
	m, err := s.Message(message)
	if err != nil {
		return err
	}
	return NewChecker(m).Check(payload)
}

// FindInSet links a serialized FileDescriptorSet, and finds a message of one of its files.
func FindInSet(serialized []byte, file, message string) (protoreflect.MessageDescriptor, error) {
	var set descriptorpb.FileDescriptorSet
	if err := proto.Unmarshal(serialized, &set); err != nil {
		return nil, err
	}
	files, err := protodesc.NewFiles(&set)
	if err != nil {
		return nil, err
	}
	d, _ := files.FindDescriptorByName(protoreflect.FullName(message))
	if m, ok := d.(protoreflect.MessageDescriptor); ok && m.ParentFile().Path() == file {
		return m, nil
	}
	return nil, fmt.Errorf("file %q has no message %q", file, message)
}

// SetOf is a serialized FileDescriptorSet of a file and all that it imports.
func SetOf(file protoreflect.FileDescriptor) ([]byte, error) {
	files := map[string]protoreflect.FileDescriptor{}
	var add func(protoreflect.FileDescriptor)
	add = func(f protoreflect.FileDescriptor) {
		if files[f.Path()] == nil {
			files[f.Path()] = f
			for imported := range each(f.Imports()) {
				add(imported.FileDescriptor)
			}
		}
	}
	add(file)
	var set descriptorpb.FileDescriptorSet
	for _, name := range slices.Sorted(maps.Keys(files)) {
		set.File = append(set.File, protodesc.ToFileDescriptorProto(files[name]))
	}
	return proto.MarshalOptions{Deterministic: true}.Marshal(&set)
}

// each ranges over one of protoreflect's lists.
func each[T any](list interface {
	Len() int
	Get(int) T
},
) iter.Seq[T] {
	return func(yield func(T) bool) {
		for i := 0; i < list.Len() && yield(list.Get(i)); i++ {
		}
	}
}
