// Package protobuf is the language of Protocol Buffers: proto2, proto3 and edition 2023.
//
// A schema is the text of a .proto file, or its FileDescriptorProto in base64. Either
// is stored as text that is printed from the descriptor, with options and without comments.
//
// A record names its message by indexes, and Confluent counts the messages that a text spells
// out. So a map<K, V> takes no index, but the entry message that a descriptor has for it
// does, and so does one with "option map_entry", which is how Java's serializer sends a map.
//
// Invariants:
//  1. Canonical parses, to a schema with the same Canonical and each message at the same indexes.
//  2. A message's indexes are those in the descriptor, where the entries that take none come last.
package protobuf

import (
	"encoding/base64"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"

	"sluice/gateway/schema/lang"
)

// rootName is what Confluent's registry calls a schema's own file.
const rootName = "default"

// Schema is a parsed file.
type Schema struct {
	file         protoreflect.FileDescriptor
	declarations int
	canonical    string
	normalized   func() string
	checkers     func() checkers
}

// Parse returns a *Schema.
func Parse(source lang.Source) (_ lang.Schema, err error) {
	defer refusePanic(&err)
	if strings.TrimSpace(source.Text) == "" {
		return nil, errors.New("it is empty")
	}
	l := newLoader()
	for _, imported := range source.Imports {
		l.texts[imported.Name] = imported.Text
	}
	file, err := l.root(source.Text)
	if err != nil {
		return nil, err
	}
	s := &Schema{file: file, declarations: l.declarations}
	if s.canonical, err = printFile(file, false); err != nil {
		return nil, err
	}
	if s.canonical != source.Text { // what is stored must be known to parse
		if s.file, err = l.root(s.canonical); err != nil {
			return nil, fmt.Errorf("as a .proto file: %w", withoutPosition(err))
		}
		if s.canonical, err = printFile(s.file, false); err != nil {
			return nil, err
		}
		if !sameIndexes(file.Messages(), s.file.Messages()) {
			return nil, errors.New("no .proto file has its messages in this order")
		}
	}
	s.normalized = sync.OnceValue(func() string {
		if text, err := printFile(s.file, true); err == nil {
			return text
		}
		return s.canonical
	})
	s.checkers = sync.OnceValue(func() checkers { return checkers{}.withAll(s.holder().Messages()) })
	return s, nil
}

// refusePanic is for the libraries, which trust a descriptor more than a tenant may be trusted.
func refusePanic(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("it is malformed: %.256v", cause)
	}
}

func sameIndexes(before, after protoreflect.MessageDescriptors) bool {
	for m := range each(before) {
		if m.IsMapEntry() {
			continue
		}
		if same := after.ByName(m.Name()); same == nil || same.Index() != m.Index() || !sameIndexes(m.Messages(), same.Messages()) {
			return false
		}
	}
	return true
}

// PartBytes implements lang.Heavy. It counts the built-in imports, which are in no source.
func (s *Schema) PartBytes() int { return s.declarations * 1024 }

// Canonical implements lang.Schema.
func (s *Schema) Canonical() string { return s.canonical }

// Normalized implements lang.Schema. Messages keep their order, but no map's
// entry takes an index: a serializer that normalizes does not count them.
func (s *Schema) Normalized() string { return s.normalized() }

// Serialized is the file's FileDescriptorProto in base64, which Parse also reads.
func (s *Schema) Serialized() string {
	raw, _ := proto.MarshalOptions{Deterministic: true, AllowPartial: true}.Marshal(protodesc.ToFileDescriptorProto(s.file))
	return base64.StdEncoding.EncodeToString(raw)
}

// holder is the file whose messages are counted. One that only passes another on stands for it.
func (s *Schema) holder() protoreflect.FileDescriptor {
	f := s.file
	for f.Messages().Len() == 0 && f.Enums().Len() == 0 && f.Imports().Len() == 1 && f.Imports().Get(0).IsPublic {
		f = f.Imports().Get(0).FileDescriptor
	}
	return f
}

// Message finds a message by the indexes in Confluent's prefix. With none it is the first.
func (s *Schema) Message(indexes []int) (m protoreflect.MessageDescriptor, _ error) {
	messages := s.holder().Messages()
	switch {
	case messages.Len() == 0:
		return nil, errors.New("the schema has no message")
	case len(indexes) == 0:
		return messages.Get(0), nil
	}
	for depth, i := range indexes {
		if i < 0 || i >= messages.Len() || messages.Get(i).IsMapEntry() {
			return nil, fmt.Errorf("the schema has no message at indexes %v", append([]int(nil), indexes[:depth+1]...))
		}
		m = messages.Get(i)
		messages = m.Messages()
	}
	return m, nil
}

// Check implements lang.Schema.
func (s *Schema) Check(payload []byte, message []int) error {
	m, err := s.Message(message)
	if err != nil {
		return err
	}
	return s.checkers()[m.FullName()].Check(payload)
}

// list is any of protoreflect's.
type list[T any] interface {
	Len() int
	Get(int) T
}

func each[T any](l list[T]) iter.Seq[T] {
	return func(yield func(T) bool) {
		for i := range l.Len() {
			if !yield(l.Get(i)) {
				return
			}
		}
	}
}
