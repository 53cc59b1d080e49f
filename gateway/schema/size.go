package schema

import (
	"sluice/gateway/schema/lang"
	"sluice/metadata"
)

// SourceBytes is the size of a definition with all that it refers to, by which a
// caller can bound the parsed schemas that it keeps. One that is gone has the most.
func (s *Store) SourceBytes(ns metadata.Namespace, id ID) int {
	e, err := s.entry(ns, id)
	if err != nil {
		return maxSourceBytes
	}
	g := gatherer{store: s, ns: ns, source: lang.Source{Kind: e.Kind}, bytes: len(e.Text), seen: map[string]*entry{}}
	if g.gather(e.References) != nil {
		return maxSourceBytes
	}
	return g.bytes
}
