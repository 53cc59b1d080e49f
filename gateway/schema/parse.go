package schema

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"

	"sluice/gateway/schema/lang"
	"sluice/metadata"
)

// Turn waits until a namespace's tenant may parse or compare, which can take seconds and
// hundreds of megabytes. It fails with turns.ErrBusy. Until done, call nothing of s that takes a context.
func (s *Store) Turn(ctx context.Context, ns metadata.Namespace) (done func(), err error) {
	return s.parsers.Take(ctx, ns.Tenant)
}

// Parsed returns the schema that an id names.
func (s *Store) Parsed(ctx context.Context, ns metadata.Namespace, id ID) (lang.Schema, error) {
	e, err := s.entry(ns, id)
	if err != nil {
		return nil, err
	}
	if len(e.References) == 0 {
		if parsed := s.parsed.get(e.sum); parsed != nil {
			return parsed, nil
		}
	}
	return s.parse(ctx, ns, e)
}

// Parse reads a definition that need not be in the store, though what it refers to must.
func (s *Store) Parse(ctx context.Context, ns metadata.Namespace, d Definition) (lang.Schema, error) {
	if err := checkDefinition(d); err != nil {
		return nil, err
	}
	return s.parse(ctx, ns, &entry{d, d.digest()})
}

func (s *Store) parse(ctx context.Context, ns metadata.Namespace, e *entry) (lang.Schema, error) {
	parser := parserOf(e.Kind)
	if parser == nil {
		return nil, fmt.Errorf("%w: its type, %.64q, is unknown", ErrInvalid, e.Kind)
	}
	g := gatherer{store: s, ns: ns, source: lang.Source{Kind: e.Kind, Text: e.Text}, bytes: len(e.Text), seen: map[string]*entry{}}
	if err := g.gather(e.References); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	key := e.sum
	for _, imported := range g.source.Imports { // a reference means another thing in another namespace
		key = sha256.Sum256(slices.Concat(key[:], g.seen[imported.Name].sum[:]))
	}
	if parsed := s.parsed.get(key); parsed != nil {
		return parsed, nil
	}
	done, err := s.Turn(ctx, ns)
	if err != nil {
		return nil, err
	}
	defer done()
	if parsed := s.parsed.get(key); parsed != nil { // many clients come at once with the same
		return parsed, nil
	}
	parsed, err := parser(g.source)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	s.parsed.put(key, parsed, lang.Weight(parsed, g.bytes+recordOverhead))
	return parsed, nil
}

// gatherer collects what a definition refers to.
type gatherer struct {
	store  *Store
	ns     metadata.Namespace
	source lang.Source
	bytes  int
	seen   map[string]*entry // by the name of the reference
}

// gather adds each reference after those that it needs. Of two with one name, the first that is met is kept.
func (g *gatherer) gather(references []Reference) error {
	for _, r := range references {
		v, found := g.store.Subject(Name{g.ns, r.Subject}).Version(r.Version)
		e, err := g.store.entry(g.ns, v.ID)
		switch {
		case !found || err != nil:
			return fmt.Errorf("reference %s is to version %d of subject %.512s, which does not exist", r.Name, r.Version, r.Subject)
		case e.Kind != g.source.Kind:
			return fmt.Errorf("reference %s is to a schema of type %s, not %s", r.Name, e.Kind, g.source.Kind)
		case g.seen[r.Name] != nil:
			continue
		}
		if g.bytes += len(e.Text); len(g.seen) == maxImports || g.bytes > maxSourceBytes {
			return fmt.Errorf("with all that it refers to, it may be %d schemas of %d bytes", maxImports, maxSourceBytes)
		}
		g.seen[r.Name] = e
		if err := g.gather(e.References); err != nil {
			return err
		}
		g.source.Imports = append(g.source.Imports, lang.Import{Name: r.Name, Text: e.Text})
	}
	return nil
}

// candidate is a definition that has been parsed, in the form in which it would be stored.
type candidate struct {
	Definition
	parsed lang.Schema
}

// prepare also gives a number to each reference to the latest version, which is -1.
func (s *Store) prepare(ctx context.Context, name Name, d Definition, normalize bool) (c candidate, err error) {
	if err := CheckSubject(name.Subject); err != nil {
		return c, err
	}
	d.References = slices.Clone(d.References)
	for i, r := range d.References {
		if latest, found := s.Subject(Name{name.Namespace, r.Subject}).Latest(); found && r.Version == -1 {
			d.References[i].Version = latest.Number
		}
	}
	if c.parsed, err = s.Parse(ctx, name.Namespace, d); err != nil {
		return c, err
	}
	if c.Definition = d; normalize || *s.Applied(name).Normalize {
		return c.normalized(), nil
	}
	c.Text = c.parsed.Canonical()
	return c, nil
}

func (c candidate) normalized() candidate {
	c.Text = c.parsed.Normalized()
	c.References = slices.Compact(slices.SortedStableFunc(slices.Values(c.References), func(a, b Reference) int { return cmp.Compare(a.Name, b.Name) }))
	return c
}

// parsedCache keeps schemas parsed. When it is full it drops them at random.
type parsedCache struct {
	mu    sync.RWMutex
	items map[digest]parsedItem
	bytes int
}

type parsedItem struct {
	schema lang.Schema
	bytes  int
}

func (c *parsedCache) get(key digest) lang.Schema {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.items[key].schema
}

func (c *parsedCache) put(key digest, parsed lang.Schema, bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.items == nil {
		c.items = map[digest]parsedItem{}
	}
	for other, item := range c.items {
		if c.bytes+bytes <= parsedBytes {
			break
		}
		c.bytes -= item.bytes
		delete(c.items, other)
	}
	c.bytes += bytes - c.items[key].bytes
	c.items[key] = parsedItem{parsed, bytes}
}
