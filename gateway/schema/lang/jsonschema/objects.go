package jsonschema

import (
	"maps"
	"slices"

	library "github.com/santhosh-tekuri/jsonschema/v6"
)

func (c *comparison) object(r *node, w writer) bool {
	declared, required := map[string]bool{}, map[string]bool{}
	for _, p := range w.parts {
		if !c.spend(4 * lookupCost * (len(p.properties) + len(p.own.Required))) {
			return false
		}
		for name := range p.properties {
			declared[name] = true
		}
		for _, name := range p.own.Required {
			required[name] = true
		}
	}
	names := maps.Clone(declared)
	for name := range r.properties {
		names[name] = true
	}
	return c.spend(4*lookupCost*(len(names)+len(r.needs)+len(r.dependents))) && every(c, []func() bool{
		func() bool { return c.required(r, w, declared, required) },
		func() bool {
			return every(c, keys(names), func(name string) bool {
				return c.at(name, func() bool { return c.namedProperty(r, w, name, declared[name]) })
			})
		},
		func() bool { return c.otherProperties(r, w) },
		func() bool { return c.needs(r, w, required) && c.dependents(r, w) },
		func() bool {
			return c.atMost(r, w, "MAX_PROPERTIES", "maxProperties", func(s *library.Schema) *int { return s.MaxProperties })
		},
		func() bool {
			return c.atLeast(r, w, "MIN_PROPERTIES", "minProperties", func(s *library.Schema) *int { return s.MinProperties })
		},
		func() bool {
			theirs := c.writerOf(c.pick(w, func(p *node) *node { return p.names })...)
			theirs.types &= strs
			return c.covers(r.names, theirs) || c.refuse("PROPERTY_NAMES_NARROWED", "the writer may have names that the reader's propertyNames does not take")
		},
		func() bool {
			return c.unevaluated(r.unevaluatedProperties, "UNEVALUATED_PROPERTIES_NARROWED", "unevaluatedProperties")
		},
	}, func(check func() bool) bool { return check() })
}

// unevaluated is reached only if the two schemas differ, and what they evaluate depends on the value.
func (c *comparison) unevaluated(n *node, rule, keyword string) bool {
	return c.covers(n, c.writerOf()) || c.refuse(rule, "what the reader's %s applies to depends on the value, so no change beside it can be shown to be safe", keyword)
}

// applying is the subschemas of n that a property must match. If a pattern cannot be run, it
// is all that may apply, and not sure.
func (c *comparison) applying(n *node, name string) (schemas []*node, sure bool) {
	sure = true
	evaluated := n.properties[name] != nil
	for _, p := range n.patterned {
		switch {
		case !c.spend(costOfMatch(p.pattern, name)):
			return nil, false
		case !p.pattern.runs():
			schemas, sure = append(schemas, p.schema), false
		case p.pattern.MatchString(name):
			schemas, evaluated = append(schemas, p.schema), true
		}
	}
	if !evaluated {
		schemas = append(schemas, n.additional)
	}
	return present(append(schemas, n.properties[name])), sure
}

// propertyOf is what the writer may have under a name.
func (c *comparison) propertyOf(w writer, name string) writer {
	var nodes []*node
	for _, p := range w.parts {
		c.spend(2*lookupCost + len(name)/16)
		if schemas, sure := c.applying(p, name); sure {
			nodes = append(nodes, schemas...)
		} else {
			nodes = append(nodes, p.properties[name])
		}
	}
	return c.writerOf(nodes...)
}

func (c *comparison) namedProperty(r *node, w writer, name string, writerDeclares bool) bool {
	ours, _ := c.applying(r, name)
	if len(ours) == 0 {
		return true
	}
	theirs := c.propertyOf(w, name)
	return every(c, ours, func(schema *node) bool {
		switch {
		case c.covers(schema, theirs):
			return true
		case !writerDeclares && len(theirs.parts) == 0:
			return c.refuse("PROPERTY_ADDED_TO_OPEN_CONTENT_MODEL", "the reader describes the property, and the writer allows anything there, as it does not set additionalProperties to false")
		case !writerDeclares && !slices.ContainsFunc(theirs.parts, isNotTrue):
			return c.refuse("PROPERTY_ADDED_TO_OPEN_CONTENT_MODEL", "the reader describes the property, and the writer allows anything there")
		case !writerDeclares:
			c.refuse("PROPERTY_ADDED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL", "the reader's property does not take all that the writer allows for other properties")
		case r.properties[name] != nil:
		case schema.types == 0:
			return c.refuse("PROPERTY_REMOVED_FROM_CLOSED_CONTENT_MODEL", "the writer has the property, and the reader allows none but its own")
		default:
			c.refuse("PROPERTY_REMOVED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL", "the writer's property is not what the reader allows for other properties")
		}
		return c.reads(schema, theirs)
	})
}

func isNotTrue(n *node) bool { return n.own.Bool == nil || !*n.own.Bool }

func (c *comparison) required(r *node, w writer, declared, required map[string]bool) bool {
	return every(c, r.own.Required, func(name string) bool {
		return required[name] || r.properties[name].hasDefault() || c.at(name, func() bool {
			rule := "REQUIRED_ATTRIBUTE_ADDED"
			if !declared[name] && slices.ContainsFunc(c.propertyOf(w, name).parts, isNotTrue) {
				rule = "REQUIRED_PROPERTY_ADDED_TO_UNOPEN_CONTENT_MODEL"
			}
			return c.refuse(rule, "the reader requires the property and has no default, and the writer may leave it out")
		})
	})
}

// otherProperties is for those that neither schema names.
func (c *comparison) otherProperties(r *node, w writer) bool {
	ok := every(c, r.patterned, func(ours patterned) bool {
		var theirs []*node
		for _, p := range w.parts {
			theirs = append(theirs, c.patternedBy(p, ours.pattern)...)
		}
		if theirs != nil {
			return c.at(ours.pattern.text, func() bool { return c.reads(ours.schema, c.writerOf(theirs...)) })
		}
		return c.coversOthers(ours.schema, w, &node{}) ||
			c.refuse("PATTERN_PROPERTY_ADDED", "the writer may have properties that match %.128q, and are not what the reader wants of them", ours.pattern.text)
	})
	if c.coversOthers(r.additional, w, r) {
		return ok
	}
	if slices.ContainsFunc(w.parts, func(p *node) bool { return !c.coversPatterned(r.additional, p, r) }) {
		c.refuse("PATTERN_PROPERTY_REMOVED", "the writer has patternProperties that the reader lacks, and does not allow as other properties")
	}
	others := c.pick(w, func(p *node) *node { return p.additional })
	theirs := c.writerOf(others...)
	switch {
	case slices.ContainsFunc(others, func(n *node) bool { return c.covers(r.additional, c.writerOf(n)) }):
		return false // the patterns are the only cause
	case c.covers(r.additional, theirs):
		return c.refuse("ADDITIONAL_PROPERTIES_NARROWED", "no one additionalProperties of the writer's is within the reader's")
	case r.additional.types == 0:
		return c.refuse("ADDITIONAL_PROPERTIES_REMOVED", "the writer allows other properties, and the reader does not")
	case !slices.ContainsFunc(theirs.parts, isNotTrue):
		return c.refuse("ADDITIONAL_PROPERTIES_NARROWED", "the writer allows any other property, and the reader only some")
	default:
		return c.at("*", func() bool { return c.reads(r.additional, theirs) })
	}
}

func (c *comparison) patternedBy(n *node, p *pattern) (schemas []*node) {
	for _, entry := range n.patterned {
		if c.spend(1+len(p.text)/64) && entry.pattern.text == p.text {
			schemas = append(schemas, entry.schema)
		}
	}
	return schemas
}

// coversOthers says whether r takes each property that the writer does not name, apart from those that match a pattern of except.
func (c *comparison) coversOthers(r *node, w writer, except *node) bool {
	return c.covers(r, c.writerOf()) || slices.ContainsFunc(w.parts, func(p *node) bool {
		return p.additional != nil && c.covers(r, c.writerOf(p.additional)) && c.coversPatterned(r, p, except)
	})
}

func (c *comparison) coversPatterned(r, part, except *node) bool {
	return !slices.ContainsFunc(part.patterned, func(entry patterned) bool {
		return c.left < 0 || c.patternedBy(except, entry.pattern) == nil && !c.covers(r, c.writerOf(entry.schema))
	})
}

func (c *comparison) needs(r *node, w writer, required map[string]bool) bool {
	return every(c, keys(r.needs), func(name string) bool {
		theirs := map[string]bool{}
		for _, p := range w.parts {
			for _, needed := range p.needs[name] {
				theirs[needed] = c.spend(2 * lookupCost)
			}
		}
		missing := slices.DeleteFunc(slices.Clone(r.needs[name]), func(needed string) bool {
			return c.spend(2*lookupCost) && (theirs[needed] || required[needed])
		})
		if c.propertyOf(w, name).types == 0 || len(missing) == 0 {
			return true
		}
		rule := "DEPENDENCY_ARRAY_CHANGED"
		if len(theirs) == 0 {
			rule = "DEPENDENCY_ARRAY_ADDED"
		} else if len(r.needs[name])-len(missing) >= len(theirs) {
			rule = "DEPENDENCY_ARRAY_EXTENDED"
		}
		return c.at(name, func() bool {
			return c.refuse(rule, "beside it the reader requires %.128q, and the writer does not", missing[0])
		})
	})
}

func (c *comparison) dependents(r *node, w writer) bool {
	w.types &= objects
	return every(c, keys(r.dependents), func(name string) bool {
		if c.propertyOf(w, name).types == 0 {
			return true
		}
		if theirs := c.pick(w, func(p *node) *node { return p.dependents[name] }); theirs != nil {
			return c.reads(r.dependents[name], c.narrow(w, theirs...))
		}
		return c.covers(r.dependents[name], w) || c.at(name, func() bool {
			return c.refuse("DEPENDENCY_SCHEMA_ADDED", "the reader has a schema for objects that have it, and the writer does not")
		})
	})
}
