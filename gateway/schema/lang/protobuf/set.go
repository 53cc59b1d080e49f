package protobuf

import (
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

// FindInSet builds one file of a serialized FileDescriptorSet, and finds a message in it by its full name.
func FindInSet(serialized []byte, file, message string) (_ protoreflect.MessageDescriptor, err error) {
	defer refusePanic(&err)
	var set descriptorpb.FileDescriptorSet
	if err := unmarshal(serialized, &set, &protoregistry.Types{}); err != nil {
		return nil, fmt.Errorf("its FileDescriptorSet is malformed: %w", err)
	}
	l := loader{set: map[string]*descriptorpb.FileDescriptorProto{}, reach: map[string]int{}}
	for _, f := range set.File {
		f.SourceCodeInfo, l.set[f.GetName()] = nil, f
	}
	if l.set[file] == nil {
		return nil, fmt.Errorf("its FileDescriptorSet has no file %.128q", file)
	}
	if err := l.need(file); err != nil {
		return nil, fmt.Errorf("file %.128q: %w", file, err)
	}
	d, _ := l.files.FindDescriptorByName(protoreflect.FullName(message))
	if m, ok := d.(protoreflect.MessageDescriptor); ok && m.ParentFile().Path() == file {
		return m, nil
	}
	return nil, fmt.Errorf("file %.128q has no message %.128q", file, message)
}

// SetOf is a serialized FileDescriptorSet of a file and all that it imports. It is always the same for the same files.
func SetOf(file protoreflect.FileDescriptor) ([]byte, error) {
	var set descriptorpb.FileDescriptorSet
	for _, f := range withImports(file) {
		set.File = append(set.File, protodesc.ToFileDescriptorProto(f))
	}
	return proto.MarshalOptions{Deterministic: true, AllowPartial: true}.Marshal(&set)
}

// withImports lists each file after those that it imports.
func withImports(file protoreflect.FileDescriptor) (files []protoreflect.FileDescriptor) {
	met := map[string]bool{}
	var add func(protoreflect.FileDescriptor)
	add = func(f protoreflect.FileDescriptor) {
		if met[f.Path()] {
			return
		}
		met[f.Path()] = true
		for imported := range each(f.Imports()) {
			add(imported.FileDescriptor)
		}
		files = append(files, f)
	}
	add(file)
	return files
}
