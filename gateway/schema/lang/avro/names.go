package avro

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// maxNameBytes bounds a name and a namespace. A namespace is written once and then is part of many names.
const maxNameBytes = 256

// find resolves a word that stands for a type. The type may be defined later in the text.
func (p *parser) find(word, space string) (*Type, error) {
	if kind, ok := primitive(word); ok {
		return &Type{Kind: kind}, nil
	}
	n := qualify(word, space)
	for _, candidate := range []name{n, qualify(word, "")} {
		if t := p.named[candidate]; t != nil && t.state != used {
			return t, nil
		}
	}
	if n.check() != nil {
		return nil, fmt.Errorf("%.64q is not a type", word)
	}
	if p.named[n] == nil {
		p.named[n] = &Type{Kind: Record, Name: n.local, Namespace: n.space}
		p.early = append(p.early, p.named[n])
	}
	return p.named[n], nil
}

func nameOf(definition *value, space string) (name, error) {
	if own, ok := definition.get("namespace").asString(); ok {
		space = own
	}
	word, _ := definition.get("name").asString()
	n := qualify(word, space)
	if _, taken := primitive(n.local); taken && n.space == "" {
		return n, fmt.Errorf("%s is the name of a primitive type", n)
	}
	return n, n.check()
}

// check is lenient with a namespace, as Java was until 1.12: connectors make them from the names of hosts and topics.
func (n name) check() error {
	if len(n.space) > maxNameBytes || strings.ContainsFunc(n.space, unicode.IsControl) ||
		n.space != "" && slices.Contains(strings.Split(n.space, "."), "") {
		return fmt.Errorf("the namespace %.64q must be names between dots, of at most %d bytes in all", n.space, maxNameBytes)
	}
	return checkName(n.local)
}

// checkName allows $, which Pulsar's Java client takes from the names of nested classes.
func checkName(word string) error {
	if word == "" {
		return errors.New("a name is missing")
	}
	if len(word) > maxNameBytes {
		return fmt.Errorf("the name %.64q has %d bytes, of at most %d", word, len(word), maxNameBytes)
	}
	for i, r := range word {
		if r != '_' && r != '$' && !unicode.IsLetter(r) && (i == 0 || !unicode.IsDigit(r)) {
			return fmt.Errorf("the name %q has %q where it may not", word, r)
		}
	}
	return nil
}

func aliasesOf(definition *value) ([]string, error) {
	list := definition.get("aliases")
	if list == nil {
		return nil, nil
	}
	aliases, ok := list.asStrings()
	if !ok {
		return nil, errors.New(`its "aliases" must be an array of strings`)
	}
	if slices.ContainsFunc(aliases, func(alias string) bool { return len(alias) > 2*maxNameBytes+1 }) {
		return nil, errors.New("an alias is longer than a full name can be")
	}
	return distinct(aliases), nil
}

func distinct[T comparable](list []T) []T {
	seen := map[T]bool{}
	return slices.DeleteFunc(list, func(item T) bool {
		repeated := seen[item]
		seen[item] = true
		return repeated
	})
}
