package migrate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"sluice/gateway/auth"
	"sluice/gateway/quota"
	"sluice/geo/migrate/source"
	"sluice/metadata"
)

const (
	// idleFactor keeps the reading of a large source to a small part of the time.
	idleFactor = 9
	// briefly bounds what a command does in passing, and may go on without.
	briefly = 3 * time.Second
	// shownProblems is how many of one kind a status has.
	shownProblems = 20
)

// Problem is something of the source's that does not carry over.
type Problem struct {
	About  string `json:"about"`
	Reason string `json:"reason"`
	Remedy string `json:"remedy"`
	// Serious says that clients would fail here or have a right that they lack there, or that data would be missing.
	Serious bool `json:"serious"`
}

func (p Problem) String() string { return p.About + ": " + p.Reason + "; " + p.Remedy }

// problems are bounded, and keep room for the serious ones.
type problems []Problem

func (p *problems) add(serious bool, about, reason, remedy string) {
	if len(*p) < maxNotes || serious && len(*p) < 2*maxNotes {
		*p = append(*p, Problem{fmt.Sprintf("%.1024s", about), fmt.Sprintf("%.1024s", reason), remedy, serious})
	}
}

func (p *problems) join(others problems) {
	for _, other := range others {
		p.add(other.Serious, other.About, other.Reason, other.Remedy)
	}
}

// sorted has the serious ones first.
func (p problems) sorted() problems {
	rank := map[bool]int{false: 1}
	return slices.Compact(slices.SortedFunc(slices.Values(p), func(a, b Problem) int {
		return cmp.Or(rank[a.Serious]-rank[b.Serious], cmp.Compare(a.About, b.About), cmp.Compare(a.Reason, b.Reason))
	}))
}

// warn replaces the status's warnings of one kind with the serious problems.
func (l *link) warn(prefix string, found problems) {
	shown := map[string]bool{}
	for _, p := range found.sorted() {
		if key := p.About + p.Reason; p.Serious && len(shown) < shownProblems {
			shown[key] = true
			l.note(prefix+key, errors.New(p.String()))
		}
	}
	l.forget(prefix, func(key string) bool { return shown[key] })
}

// copied is what is stored of a rule, or an entity's quotas, that a migration has made here. It is
// stored before them and deleted after them, so that no crash makes them look like this cluster's own.
type copied struct {
	// Run is the migration's StartedMs. One of another run was stored as that one ended, and is void.
	Run    int64        `json:"run"`
	Rule   auth.Rule    `json:"rule,omitzero"`
	Entity quota.Entity `json:"entity,omitzero"`
	// Rates has, for bytes in and bytes out, the rate that was copied and, while it changes, the one before.
	Rates [2][]int64 `json:"rates,omitzero"`
}

const ruleKeys, quotaKeys = "rules/", "quotas/"

func (l *link) copyKey(kind string, of any) string {
	encoded, _ := json.Marshal(of) // it is plain data
	sum := sha256.Sum256(encoded)
	return keyOf(l.ns, fmt.Sprintf("%s%x", kind, sum[:16]))
}

func (l *link) remembered(kind string) (all []copied) {
	run := l.migration().StartedMs
	for _, item := range l.copies.List(keyOf(l.ns, kind)) {
		if item.Value.Run == run {
			all = append(all, item.Value)
		}
	}
	return all
}

func (l *link) remember(ctx context.Context, forget []string, put map[string]copied) error {
	if len(forget)+len(put) == 0 {
		return nil
	}
	owner, found := l.catalog().Namespace(l.ns)
	if !found {
		return fmt.Errorf("%w: %s", metadata.ErrNoNamespace, l.ns)
	}
	return l.copies.Apply(ctx, owner, forget, put)
}

// outcome is what came of making one kind of thing follow.
type outcome struct {
	count int
	// left cannot be carried over, and apart should be alike and is not.
	left, apart problems
	err         error
}

func (l *link) stewarding() bool {
	slots := l.cfg.Gateway.Slots()
	_, err := slots.Claim(slots.OfKey(l.ns, stewardKey))
	return err == nil
}

// over reports whether every topic is promoted, and the source has no other that is to be copied.
func (l *link) over(m migration) bool {
	topics, layout := l.topics(nil), l.layout.Load()
	if len(topics) == 0 || slices.ContainsFunc(topics, func(t topic) bool { return t.Phase != promoted }) {
		return false
	}
	chosen, err := newSelector(m.Patterns...)
	for name := range layout.Topics {
		if l.topic(name).Phase == "" && chosen.matches(name) {
			return false
		}
	}
	return err == nil && (layout.Topics != nil || !l.reached.Load())
}

// followsAccess is false from the last promotion on: whoever then shuts the source's doors does not mean to shut ours.
func (l *link) followsAccess() bool {
	m := l.migration()
	return m.StartedMs != 0 && !m.Settled && !l.over(m)
}

func (l *link) keepAccess() {
	for pause := l.cfg.Pace; sleep(l.ctx, pause, nil); {
		began := time.Now()
		if pause = l.cfg.Pace; !l.stewarding() || !l.followsAccess() {
			l.forget("access/", nil)
			continue
		}
		if !l.reached.Load() {
			continue
		}
		ctx, cancel := context.WithTimeout(l.ctx, roundTimeout)
		rules, quotas := l.followAccess(ctx)
		cancel()
		l.warn("access/left/", slices.Concat(rules.left, rules.apart, quotas.apart))
		for about, err := range map[string]error{"access/rules": rules.err, "access/quotas": quotas.err} {
			if source.Lacks(err) {
				err = nil
			}
			l.note(about, err)
		}
		pause = max(slowRounds*l.cfg.Pace, min(idleFactor*time.Since(began), roundTimeout))
	}
}

func (l *link) followAccess(ctx context.Context) (rules, quotas outcome) {
	l.access.Lock()
	defer l.access.Unlock()
	return l.followRules(ctx), l.followQuotas(ctx)
}

var errSettled = errors.New("every topic has been promoted")

// freshView is called after the source has been read, so that nothing that was done there after a promotion is copied.
func (l *link) freshView(ctx context.Context, own func(context.Context) error) error {
	if err := errors.Join(own(ctx), l.copies.Sync(ctx), l.migrations.Sync(ctx), l.passages.Sync(ctx)); err != nil {
		return err
	}
	if !l.followsAccess() {
		return errSettled
	}
	return nil
}

// startAccess is Start's part. What it has no time for is left to the steward.
func (l *link) startAccess(ctx context.Context, r Request) error {
	if r.Registry != nil || l.migration().Registry != nil {
		if err := l.settleSource(ctx); err != nil {
			return err
		}
	}
	if err := each(r.Users, func(u User) error { return l.makeUser(ctx, l.ns, r, u, false) }); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, briefly)
	defer cancel()
	l.followAccess(ctx)
	return nil
}

// lastRules brings the rules up to date before those of some topics stop following.
func (p *promotion) lastRules(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, briefly)
	defer cancel()
	rules, _ := p.followAccess(ctx)
	var warnings []string
	if rules.err != nil && !source.Lacks(rules.err) && !errors.Is(rules.err, errSettled) {
		warnings = append(warnings, "the ACLs here may be out of date: "+rules.err.Error())
	}
	for _, left := range append(rules.left, rules.apart...) {
		if left.Serious && len(warnings) < shownProblems {
			warnings = append(warnings, left.String())
		}
	}
	for _, w := range warnings {
		if !slices.Contains(p.warnings, w) {
			p.warnings = append(p.warnings, w)
		}
	}
}

// settle ends the following for good, if the migration is still as may wants it.
func (l *link) settle(ctx context.Context, may func(migration) bool) error {
	err := l.migrations.Edit(ctx, keyOf(l.ns, ""), func(old *migration) (*migration, error) {
		if err := l.passages.Sync(ctx); err != nil {
			return nil, err
		}
		if old == nil || old.Settled || !may(*old) {
			return nil, errUnchanged
		}
		m := *old
		m.Settled = true
		return &m, nil
	})
	if err != nil && !errors.Is(err, errUnchanged) {
		return err
	}
	if l.migration().Registry == nil {
		return nil
	}
	return l.settleSource(ctx)
}

// finishAccess is Finish's part. The source may be gone by now.
func (l *link) finishAccess(ctx context.Context) error {
	if s := l.newSweep(); s != nil {
		last, cancel := context.WithTimeout(ctx, briefly)
		defer cancel()
		l.note("schemas/last", s.all(last))
	}
	return l.settle(ctx, func(migration) bool { return true })
}

// verifyAccess returns what it waits for.
func (l *link) verifyAccess(ctx context.Context, run string, r *Report) error {
	if !l.followsAccess() {
		r.note("every topic has been promoted, so ACLs, quotas, users and schemas are this cluster's own, and were not compared")
		return nil
	}
	schemas := l.checkSchemas(ctx, run)
	if errors.Is(schemas.err, errSweeping) {
		return schemas.err
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	rules, quotas := l.followAccess(ctx)
	users := l.compareUsers(ctx)
	r.ACLs, r.Quotas, r.Users, r.Schemas = rules.count, quotas.count, users.count, schemas.count
	for _, o := range []outcome{rules, quotas, users, schemas} {
		switch {
		case source.Denied(o.err):
			r.note("not compared: %v", o.err)
		case errors.Is(o.err, source.ErrRefused), errors.Is(o.err, auth.ErrLimit):
			r.differ("%v", o.err)
		case o.err != nil && !source.Lacks(o.err):
			return o.err
		}
		for _, p := range o.left.sorted() {
			r.note("not carried over: %v", p)
		}
		for _, p := range o.apart.sorted() {
			r.differ("%v", p)
		}
	}
	return nil
}
