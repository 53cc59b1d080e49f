package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/metadata"
)

// maxCopiedRules is the most that a namespace may have.
const maxCopiedRules = 50_000

// scope says which rules are a migration's business.
type scope struct {
	chosen selector
	// moving and promoted name its topics, in order.
	moving, promoted []string
	// here has the namespace's topics, whether or not they are copies.
	here map[string]bool
}

func anyNamed(sorted []string, name string, prefixed bool) bool {
	at, found := slices.BinarySearch(sorted, name)
	return found || prefixed && at < len(sorted) && strings.HasPrefix(sorted[at], name)
}

// frozen is for a rule that is about promoted topics only. It is neither added nor removed,
// since the way to keep producers off the source is to take their rights away there.
func (s scope) frozen(r auth.Rule) bool {
	return r.Kind == auth.TopicKind && anyNamed(s.promoted, r.Name, r.Prefixed) && !anyNamed(s.moving, r.Name, r.Prefixed)
}

// takes leaves out the rules about topics that stay behind. A denial is taken anyway, so that it is
// here before its topic is made or chosen, which an allowed prefix or "*" may already cover. But one that
// names a topic of this cluster's own may be what keeps clients off the source since an earlier migration.
func (s scope) takes(r auth.Rule) bool {
	return r.Kind != auth.TopicKind || r.Name == auth.Anyone && !r.Prefixed || r.Deny && (r.Prefixed || !s.here[r.Name]) ||
		s.chosen.matches(r.Name) || anyNamed(s.moving, r.Name, r.Prefixed)
}

// undercut has the source's denials on promoted topics that are not here, although a wider right is: "allow * and
// deny orders", made there after the promotion of orders. They are not copied, since they may be meant to shut the source.
func (s *Service) undercut(acls []kmsg.CreateACLsRequestCreation, following, here []auth.Rule, in scope) (left problems) {
	have, wide := setOf(here), map[string][]auth.Rule{}
	for _, r := range following {
		if !r.Deny && r.Kind == auth.TopicKind && (r.Prefixed || r.Name == auth.Anyone) {
			if wide[r.Principal] = append(wide[r.Principal], r); r.Principal != auth.Anyone {
				wide[""] = append(wide[""], r)
			}
		}
	}
	for _, acl := range acls {
		deny, err := s.frontend.Rule(acl)
		if err != nil || !deny.Deny || deny.Operation == auth.Write || have[deny] || !in.frozen(deny) {
			continue
		}
		whose := deny.Principal
		if whose == auth.Anyone {
			whose = ""
		}
		covers := func(r auth.Rule) bool {
			return !r.Prefixed || strings.HasPrefix(deny.Name, r.Name) || deny.Prefixed && strings.HasPrefix(r.Name, deny.Name)
		}
		if slices.ContainsFunc(wide[whose], covers) || slices.ContainsFunc(wide[auth.Anyone], covers) {
			left.add(true, aclName(acl), "THIS DENY IS NOT ENFORCED HERE: its topics are promoted, and a wider right follows", "if it is meant for this cluster too, add it with `sluice acls`")
		}
	}
	return left
}

func aclName(acl kmsg.CreateACLsRequestCreation) string {
	return fmt.Sprintf("ACL %v %s to %v %v %v %s from %s", acl.PermissionType, acl.Principal, acl.Operation, acl.ResourcePatternType, acl.ResourceType, acl.ResourceName, acl.Host)
}

func (s *Service) topicsHere(ns metadata.Namespace) map[string]bool {
	names := map[string]bool{}
	for _, t := range s.catalog().List(ns) {
		names[t.Name.Name] = true
	}
	return names
}

func (l *link) scope() (s scope, err error) {
	s.here = l.topicsHere(l.ns)
	for _, t := range l.topics(nil) {
		if t.Phase == promoted {
			s.promoted = append(s.promoted, t.name)
		} else {
			s.moving = append(s.moving, t.name)
		}
	}
	s.chosen, err = newSelector(l.migration().Patterns...)
	return s, err
}

// rulesOf translates the ACLs that are in scope.
func (s *Service) rulesOf(acls []kmsg.CreateACLsRequestCreation, in scope) (rules []auth.Rule, left problems) {
	for _, acl := range acls {
		r, err := s.frontend.Rule(acl)
		about := aclName(acl)
		switch {
		case in.frozen(r) || !in.takes(r):
		case err == nil:
			rules = append(rules, r)
		case r.Kind == "" || r.Operation == "":
			left.add(r.Deny, about, err.Error(), "no request here needs it")
		case r.Deny:
			left.add(true, about, "THIS DENY IS NOT ENFORCED HERE: "+err.Error(), "deny each user that it covers by name, before clients move")
		default:
			left.add(true, about, err.Error(), "allow each user that it covers by name")
		}
	}
	if len(acls) > 0 && !s.cfg.Gateway.Auth().Enforced() {
		left.add(true, "ACLs", "this cluster runs without --auth, so they are copied and NONE IS ENFORCED", "restart it with --auth before clients move")
	}
	return rules, left
}

// ruleChanges takes what the source has, what was copied from it, and what is here. It returns
// what to add, denials first, and what to remove, denials last: no step between allows more than either end.
func ruleChanges(there, copied, here []auth.Rule, in scope) (add, remove [2][]auth.Rule) {
	wanted, have := setOf(there), setOf(here)
	turn := map[bool]int{true: 1}
	for r := range wanted {
		if !have[r] {
			add[turn[!r.Deny]] = append(add[turn[!r.Deny]], r)
		}
	}
	for _, r := range copied {
		if !wanted[r] && !in.frozen(r) {
			remove[turn[r.Deny]] = append(remove[turn[r.Deny]], r)
		}
	}
	return add, remove
}

func setOf[T comparable](list []T) map[T]bool {
	set := make(map[T]bool, len(list))
	for _, item := range list {
		set[item] = true
	}
	return set
}

func (l *link) followRules(ctx context.Context) (o outcome) {
	authority := l.cfg.Gateway.Auth()
	acls, err := l.source.ACLs(ctx)
	if err == nil {
		err = l.freshView(ctx, authority.Sync)
	}
	if err != nil {
		return outcome{err: err}
	}
	in, err := l.scope()
	if err != nil {
		return outcome{err: err}
	}
	there, left := l.rulesOf(acls, in)
	if o = (outcome{count: len(there), left: left}); len(there) > maxCopiedRules {
		o.err = fmt.Errorf("none of the source's %d ACLs follows: %w of %d rules for a namespace", len(there), auth.ErrLimit, maxCopiedRules)
		return o
	}
	var before []auth.Rule
	for _, c := range l.remembered(ruleKeys) {
		before = append(before, c.Rule)
	}
	here := authority.Rules(l.ns)
	o.left.join(l.undercut(acls, there, here, in))
	add, remove := ruleChanges(there, before, here, in)
	if err := l.changeRules(ctx, add, remove); err != nil {
		o.err = fmt.Errorf("copying the source's ACLs: %w", err)
	}
	return o
}

func (l *link) changeRules(ctx context.Context, add, remove [2][]auth.Rule) error {
	authority, run := l.cfg.Gateway.Auth(), l.migration().StartedMs
	put, forget := map[string]copied{}, []string(nil)
	for _, r := range slices.Concat(add[:]...) {
		put[l.copyKey(ruleKeys, r)] = copied{Run: run, Rule: r}
	}
	for _, r := range slices.Concat(remove[:]...) {
		forget = append(forget, l.copyKey(ruleKeys, r))
	}
	if len(put)+len(forget) == 0 {
		return nil
	}
	if err := l.remember(ctx, nil, put); err != nil {
		return err
	}
	var failure error
	for _, step := range [][2][]auth.Rule{{nil, add[0]}, {nil, add[1]}, {remove[0], nil}, {remove[1], nil}} {
		// After a failure, such as a full namespace, rights are still taken away.
		if len(step[0])+len(step[1]) == 0 || failure != nil && (len(step[0]) == 0 || step[0][0].Deny) {
			continue
		}
		if err := authority.ChangeRules(ctx, l.ns, step[0], step[1]); err != nil {
			failure = err
		}
	}
	if failure != nil {
		return failure
	}
	l.cfg.Logger.Info("the source's ACLs have followed", "namespace", l.ns, "added", len(put), "removed", len(forget))
	// Another gateway, with a later listing, may have forgotten a rule just before it was added.
	return l.remember(ctx, forget, put)
}
