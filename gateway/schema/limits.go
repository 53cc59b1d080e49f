package schema

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxTextBytes bounds the text of a definition.
const MaxTextBytes = 512 << 10

const (
	maxSubjectBytes  = 512
	maxPropertyBytes = 16 << 10 // of one version
	// maxImports and maxSourceBytes bound a definition with all that it refers to, directly or not.
	maxImports     = 256
	maxSourceBytes = 4 << 20
	// These keep a change within one request to etcd, of 128 operations and 1.5 MiB.
	maxDefinitionRecordBytes = 768 << 10
	maxSubjectRecordBytes    = 512 << 10
	maxRemovals              = 120

	defaultNamespaceBytes = 128 << 20
	defaultClusterBytes   = 512 << 20
	// recordOverhead is what a record costs beside its contents.
	recordOverhead = 256
	// parsedBytes bounds the memory of the schemas that are kept parsed, by their weights.
	parsedBytes = 256 << 20
)

// CheckSubject says what is wrong with the name of a subject.
func CheckSubject(subject string) error {
	switch {
	case subject == "" || len(subject) > maxSubjectBytes:
		return fmt.Errorf("%w: its name has %d bytes, and must have 1 to %d", ErrInvalidSubject, len(subject), maxSubjectBytes)
	case !utf8.ValidString(subject) || strings.ContainsFunc(subject, unicode.IsControl):
		return fmt.Errorf("%w: %q has a control character, or is not UTF-8", ErrInvalidSubject, subject)
	}
	return nil
}

func checkDefinition(d Definition) error {
	switch {
	case len(d.Text) > MaxTextBytes:
		return fmt.Errorf("%w: it has %d bytes, of at most %d", ErrInvalid, len(d.Text), MaxTextBytes)
	case !utf8.ValidString(d.Text):
		return fmt.Errorf("%w: it is not UTF-8", ErrInvalid)
	case len(d.References) > maxImports:
		return fmt.Errorf("%w: it has %d references, of at most %d", ErrInvalid, len(d.References), maxImports)
	}
	for _, r := range d.References {
		if r.Name == "" || len(r.Name) > maxSubjectBytes || !utf8.ValidString(r.Name) {
			return fmt.Errorf("%w: the name of a reference must be 1 to %d bytes of UTF-8", ErrInvalid, maxSubjectBytes)
		}
	}
	return nil
}

func checkProperties(properties map[string]string) error {
	size := 0
	for name, value := range properties {
		size += len(name) + len(value)
	}
	if size > maxPropertyBytes {
		return fmt.Errorf("%w: its properties have %d bytes, of at most %d", ErrInvalid, size, maxPropertyBytes)
	}
	return nil
}
