package auth

import (
	"cmp"
	"net/netip"
	"slices"
	"sync"

	"sluice/metadata"
)

// ruleIndex finds the rules about a name with a lookup for each length of prefix in use.
type ruleIndex struct {
	mu         sync.RWMutex
	namespaces map[metadata.Namespace]*ruleSet
}

// ruleSet is the rules of one namespace.
type ruleSet struct {
	count     int
	byPattern map[pattern][]indexedRule
	lengths   []int       // of the prefixes, rising
	uses      map[int]int // of each length
}

func newRuleSet() *ruleSet {
	return &ruleSet{byPattern: map[pattern][]indexedRule{}, uses: map[int]int{}}
}

type pattern struct {
	kind     Kind
	name     string
	prefixed bool
}

type indexedRule struct {
	Rule
	network netip.Prefix
	// written is before its namespace was made if a build that knows no rules deleted an earlier one.
	written metadata.Revision
}

func (r Rule) pattern() pattern { return pattern{r.Kind, r.Name, r.Prefixed} }

// concerns reports whether a rule of ns is about p.
func (r *indexedRule) concerns(p *Principal, ns metadata.Namespace) bool {
	// A denial to anyone must not spare those who come from elsewhere.
	return (r.Principal == p.Name || r.Principal == Anyone && (r.Deny || p.Home == ns)) &&
		(r.Host == Anyone || r.network.Contains(p.Host))
}

func (x *ruleIndex) apply(removed, added []metadata.Item[Rule]) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.namespaces == nil {
		x.namespaces = map[metadata.Namespace]*ruleSet{}
	}
	for _, item := range removed {
		ns := namespaceOfKey(item.Key)
		set := x.namespaces[ns]
		if set.remove(item.Value); set.count == 0 {
			delete(x.namespaces, ns)
		}
	}
	for _, item := range added {
		ns := namespaceOfKey(item.Key)
		if x.namespaces[ns] == nil {
			x.namespaces[ns] = newRuleSet()
		}
		x.namespaces[ns].add(item.Value, item.Modified)
	}
}

func (s *ruleSet) add(r Rule, written metadata.Revision) {
	network, _ := parseHost(r.Host) // it was checked before it was stored
	s.byPattern[r.pattern()] = append(s.byPattern[r.pattern()], indexedRule{r, network, written})
	s.count++
	if n := len(r.Name); r.Prefixed {
		if s.uses[n]++; s.uses[n] == 1 {
			at, _ := slices.BinarySearch(s.lengths, n)
			s.lengths = slices.Insert(s.lengths, at, n)
		}
	}
}

func (s *ruleSet) remove(r Rule) {
	at := r.pattern()
	if s.byPattern[at] = slices.DeleteFunc(s.byPattern[at], func(other indexedRule) bool { return other.Rule == r }); len(s.byPattern[at]) == 0 {
		delete(s.byPattern, at)
	}
	s.count--
	if n := len(r.Name); r.Prefixed {
		if s.uses[n]--; s.uses[n] == 0 {
			s.lengths = slices.DeleteFunc(s.lengths, func(length int) bool { return length == n })
		}
	}
}

func (x *ruleIndex) decide(p *Principal, op Operation, r Resource, since metadata.Revision) verdict {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.namespaces[r.Namespace].decide(p, op, r, since)
}

// decide takes a nil set for an empty one.
func (s *ruleSet) decide(p *Principal, op Operation, r Resource, since metadata.Revision) verdict {
	var allow, deny, reserved bool
	consider := func(at pattern) {
		rules := s.byPattern[at]
		for i := range rules {
			switch rule := &rules[i]; {
			case rule.written < since:
			case rule.Deny:
				deny = deny || (rule.Operation == op || rule.Operation == All) && rule.concerns(p, r.Namespace)
			case rule.Operation.implies(op):
				allow, reserved = allow || rule.concerns(p, r.Namespace), true
			}
		}
	}
	if s != nil {
		consider(pattern{r.Kind, r.Name, false})
		consider(pattern{r.Kind, Anyone, false})
		for _, n := range s.lengths {
			if n > len(r.Name) {
				break
			}
			consider(pattern{r.Kind, r.Name[:n], true})
		}
	}
	switch {
	case deny:
		return denied
	case allow, r.Kind == SubscriptionKind && !reserved:
		return allowed
	}
	return undecided
}

func (x *ruleIndex) allowsSome(p *Principal, op Operation, kind Kind, ns metadata.Namespace, since metadata.Revision) bool {
	set := x.bearingOn(p, op, kind, ns, since)
	for at, rules := range set.byPattern {
		if !slices.ContainsFunc(rules, func(r indexedRule) bool { return !r.Deny }) {
			continue
		}
		// A name that only this pattern, and those that cover all of it, are about.
		name := at.name
		switch {
		case at.prefixed:
			name += "\xff"
		case name == Anyone:
			name = "\xff"
		}
		if set.decide(p, op, Resource{kind, ns, name}, since) == allowed {
			return true
		}
	}
	return false
}

// bearingOn copies, for each pattern, one rule that allows p op and one that denies it. So
// trying every pattern neither goes through the others' rules again nor holds the lock.
func (x *ruleIndex) bearingOn(p *Principal, op Operation, kind Kind, ns metadata.Namespace, since metadata.Revision) *ruleSet {
	x.mu.RLock()
	defer x.mu.RUnlock()
	own := newRuleSet()
	if x.namespaces[ns] == nil {
		return own
	}
	for at, rules := range x.namespaces[ns].byPattern {
		for i := range rules {
			r := &rules[i]
			bears := r.Operation == op || r.Operation == All || !r.Deny && r.Operation.implies(op)
			if at.kind == kind && bears && r.written >= since && r.concerns(p, ns) &&
				!slices.ContainsFunc(own.byPattern[at], func(kept indexedRule) bool { return kept.Deny == r.Deny }) {
				own.add(r.Rule, r.written)
			}
		}
	}
	return own
}

func (x *ruleIndex) countTenant(tenant string) (n int) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for ns, set := range x.namespaces {
		if ns.Tenant == tenant {
			n += set.count
		}
	}
	return n
}

func (x *ruleIndex) count(ns metadata.Namespace) int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if set := x.namespaces[ns]; set != nil {
		return set.count
	}
	return 0
}

func (x *ruleIndex) list(ns metadata.Namespace, since metadata.Revision) (rules []Rule) {
	x.mu.RLock()
	if set := x.namespaces[ns]; set != nil {
		for _, some := range set.byPattern {
			for _, r := range some {
				if r.written >= since {
					rules = append(rules, r.Rule)
				}
			}
		}
	}
	x.mu.RUnlock()
	slices.SortFunc(rules, func(a, b Rule) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), compareFlags(a.Prefixed, b.Prefixed),
			cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Host, b.Host), compareFlags(a.Deny, b.Deny))
	})
	return rules
}

func compareFlags(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}
