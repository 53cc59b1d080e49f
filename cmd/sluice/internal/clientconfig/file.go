// Package clientconfig reads how to reach a Kafka cluster from the properties file of one
// of its clients, Java's or librdkafka's, and from the stores and secrets that this names.
//
// Invariants:
//  1. The result names no file, so that it can be sent to a cluster.
//  2. An error has the file, the line and the setting, and never a secret.
//  3. A way of logging in that cannot be followed is refused by name. Other settings are ignored.
package clientconfig

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// maxFileBytes has room for a JDK's whole trust store several times.
const maxFileBytes = 2 << 20

var (
	word   = regexp.MustCompile(`^[\w.$-]{1,100}$`)
	quoted = regexp.MustCompile(`^(".+"|'.+')$`)
)

// File is a client's settings.
type File struct {
	path       string
	environ    []string
	properties map[string]property
	err        error // the first
}

// Open reads a file. Its ${env:NAME} are looked up in environ.
func Open(path string, environ []string) (*File, error) {
	properties, err := readProperties(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &File{path: path, environ: environ, properties: properties}, nil
}

func readProperties(path string) (map[string]property, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	text, err := textOf(data)
	return parseProperties(text), err
}

// readFile leaves the path out of its errors.
func readFile(path string) (data []byte, err error) {
	f, err := os.Open(path)
	if err == nil {
		defer func() { _ = f.Close() }() // only read
		data, err = io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, e.Err
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("it is larger than %d bytes", maxFileBytes)
	}
	return data, err
}

// setting has no key if the file lacks it.
type setting struct {
	key, value string
	property
}

func (f *File) fail(s setting, format string, args ...any) {
	switch problem := fmt.Errorf(format, args...); {
	case f.err != nil:
	case s.key == "":
		f.err = fmt.Errorf("%s: %w", f.path, problem)
	default:
		f.err = fmt.Errorf("%s:%d: %s: %w", f.path, s.first, s.key, problem)
	}
}

// get returns the first of some names for a setting that the file has.
func (f *File) get(names ...string) setting {
	for _, name := range names {
		if s := f.literal(name); s.key != "" {
			if quoted.MatchString(s.value) && !strings.HasSuffix(name, "password") && !strings.HasSuffix(name, "secret") {
				f.fail(s, "the quotes around its value would be part of it; remove them")
			}
			s.value = strings.TrimSpace(f.expand(s))
			return s
		}
	}
	return setting{}
}

// literal is get without the providers.
func (f *File) literal(name string) setting {
	p, found := f.properties[name]
	if !found {
		return setting{}
	}
	s := setting{name, p.raw, p}
	// These are librdkafka's alone, whose files have no escapes.
	if !slices.Contains([]string{"sasl.username", "sasl.password", "sasl.oauthbearer.client.secret"}, name) {
		var err error
		if s.value, err = unescape(p.raw); err != nil {
			f.fail(s, "%w", err)
		}
	}
	s.value = strings.TrimSpace(s.value)
	return s
}

// shown is a value that should be a name. Anything more may be a secret that has run into it.
func (s setting) shown() string {
	if s.first == s.last && word.MatchString(s.value) {
		return s.value
	}
	return "its value"
}

// locate looks beside the file, and then where Java would: in the working directory.
func (f *File) locate(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	beside := filepath.Join(filepath.Dir(f.path), path)
	if _, err := os.Stat(beside); err != nil {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return beside
}

// content reads the file that a setting names.
func (f *File) content(s setting) []byte {
	path := f.locate(s.value)
	data, err := readFile(path)
	switch {
	case err == nil:
	case s.first != s.last || strings.Contains(s.value, "-----") || strings.ContainsAny(s.value, "=\n"):
		f.fail(s, "it is not the path of a file that can be read: %w", err)
	default:
		f.fail(s, "%s: %w", path, err)
	}
	return data
}
