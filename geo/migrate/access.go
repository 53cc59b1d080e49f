package migrate

import (
	"context"
	"errors"
	"slices"
	"time"

	"sluice/gateway/auth"
	"sluice/geo/migrate/source"
)

const (
	// idleFactor keeps the reading of a large source to a small part of the time.
	idleFactor = 9
	// briefly bounds what a command does in passing, and may go on without.
	briefly = 3 * time.Second
)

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
		l.warn("access/left/", slices.Concat(rules.left, quotas.apart))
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
	if err := l.access.Acquire(ctx, 1); err != nil {
		return outcome{err: err}, outcome{err: err}
	}
	defer l.access.Release(1)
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
	rules, quotas := l.followAccess(ctx)
	l.warn("access/left/", slices.Concat(rules.left, quotas.apart))
	return nil
}

// lastRules brings the rules up to date before those of some topics stop following.
func (p *promotion) lastRules(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, briefly)
	defer cancel()
	rules, _ := p.followAccess(ctx)
	p.unenforced = nil
	if rules.err != nil && !source.Lacks(rules.err) && !errors.Is(rules.err, errSettled) {
		p.unenforced = append(p.unenforced, "the ACLs here may be out of date: "+rules.err.Error())
	}
	for _, left := range rules.left.sorted() {
		if left.Serious && len(p.unenforced) < shownProblems {
			p.unenforced = append(p.unenforced, left.String())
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
