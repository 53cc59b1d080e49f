package protobuf

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// mendOptions accepts two things that protoc would not, and that Confluent's Java code writes:
// an option of confluent/meta.proto without its import, and an option's full name where a part of
// the package hides it, as in package io.confluent.shop. The file's imports have been loaded.
func (l *loader) mendOptions(f *descriptorpb.FileDescriptorProto) error {
	hiding := strings.Split(f.GetPackage(), ".")[1:]
	for _, part := range extensionNames(nil, f.ProtoReflect()) {
		name := strings.TrimPrefix(part.GetNamePart(), ".")
		first, _, _ := strings.Cut(name, ".")
		known, _ := l.files.FindDescriptorByName(protoreflect.FullName(name))
		meta := first == "confluent" && strings.HasSuffix(name, "_meta") && f.GetPackage() != "confluent" &&
			(known == nil || known.ParentFile().Path() == metaName)
		if meta && !slices.Contains(f.Dependency, metaName) {
			if err := l.need(metaName); err != nil {
				return err
			}
			f.Dependency = append(f.Dependency, metaName)
		}
		if (meta || known != nil) && slices.Contains(hiding, first) {
			part.NamePart = proto.String("." + name)
		}
	}
	return nil
}

// extensionNames appends the names in parentheses of all the options in a descriptor that is not yet linked.
func extensionNames(names []*descriptorpb.UninterpretedOption_NamePart, m protoreflect.Message) []*descriptorpb.UninterpretedOption_NamePart {
	if part, ok := m.Interface().(*descriptorpb.UninterpretedOption_NamePart); ok && part.GetIsExtension() {
		return append(names, part)
	}
	for f, v := range m.Range {
		switch {
		case f.Message() == nil || f.IsMap():
		case f.IsList():
			for element := range each(v.List()) {
				names = extensionNames(names, element.Message())
			}
		default:
			names = extensionNames(names, v.Message())
		}
	}
	return names
}
