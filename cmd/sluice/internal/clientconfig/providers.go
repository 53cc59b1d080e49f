package clientconfig

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// reference is ${PROVIDER:KEY} or ${PROVIDER:PATH:KEY}.
var reference = regexp.MustCompile(`\$\{([^}:]*):(?:([^}:]*):)?([^}]*)\}`)

// expand does what Kafka's own config providers do. Under their usual names they need no declaring.
func (f *File) expand(s setting) string {
	room := maxFileBytes
	return reference.ReplaceAllStringFunc(s.value, func(whole string) (value string) {
		if f.err != nil {
			return ""
		}
		parts := reference.FindStringSubmatch(whole)
		name, path, key := parts[1], parts[2], parts[3]
		class := f.literal("config.providers." + name + ".class")
		is := func(kind string, usual ...string) bool {
			return class.value == "org.apache.kafka.common.config.provider."+kind+"ConfigProvider" || class.key == "" && slices.Contains(usual, name)
		}
		switch {
		case is("EnvVar", "env"):
			value = f.fromEnviron(s, key)
		case is("File", "file"):
			value = f.fromProperties(s, path, key)
		case is("Directory", "dir", "directory"):
			value = string(f.content(setting{s.key, filepath.Join(path, key), property{first: s.first, last: s.first}}))
		case class.key != "":
			f.fail(class, "%s is not supported, and %s uses it; use Kafka's env, file or directory provider", class.shown(), s.key)
		default:
			return whole // as Kafka leaves it, for it may be part of a password
		}
		if room -= len(value); room < 0 {
			f.fail(s, "its providers give more than %d bytes", maxFileBytes)
		}
		return value
	})
}

func (f *File) fromEnviron(s setting, name string) string {
	for _, variable := range slices.Backward(f.environ) {
		if value, found := strings.CutPrefix(variable, name+"="); found {
			return value
		}
	}
	f.fail(s, "the environment has no variable %.100q", name)
	return ""
}

func (f *File) fromProperties(s setting, path, key string) string {
	if path == "" {
		f.fail(s, "the file provider is written ${file:PATH:KEY}")
		return ""
	}
	path = f.locate(path)
	properties, err := readProperties(path)
	if err != nil {
		f.fail(s, "%s: %w", path, err)
		return ""
	}
	p, found := properties[key]
	if !found {
		f.fail(s, "%s has no key %.100q", path, key)
	}
	value, err := unescape(p.raw)
	if err != nil {
		f.fail(s, "%s:%d: %w", path, p.first, err)
	}
	return value
}
