// Package auth says who a client is and what it may do, for every protocol.
//
// Users, token issuers and rules are in etcd, and every node holds them in memory,
// so no decision waits for another node.
//
// Invariants:
//  1. What no rule allows is refused, and a rule that denies beats one that allows.
//     Only superusers, and a tenant's admins inside it, are above the rules.
//  2. A principal that is confined has no right outside its bounds, whatever its name.
//  3. Every decision checks the credential again, so a connection keeps no right
//     that its principal has lost.
//  4. A password is kept only as SCRAM verifiers. No secret is in an error, in a log,
//     or in what a caller is given to show.
package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"sluice/gateway/catalog"
	"sluice/metadata"
)

// Refusals: after one of these, nothing was changed.
var (
	// ErrUnauthenticated is for a credential that is missing, wrong, expired or revoked.
	ErrUnauthenticated = errors.New("authentication failed")
	ErrDenied          = errors.New("not authorized")
	ErrInvalid         = errors.New("invalid request")
	ErrNotFound        = errors.New("not found")
	ErrLimit           = catalog.ErrLimit
	// ErrUnavailable is for a credential that could not be checked now, and may be good.
	ErrUnavailable = errors.New("credentials cannot be checked now")
)

// Settings are what an operator says of one node.
type Settings struct {
	// Enforce makes clients prove who they are. Without it anyone may do anything.
	Enforce bool
	// Anonymous names the principal of a client that shows no credential. Empty refuses it.
	Anonymous string
	// AdminPassword makes the superuser admin, if the cluster has no superuser.
	AdminPassword string
	// WholeSubject names a certificate's principal by its subject, and not its common name.
	WholeSubject bool
	// Audit takes the audit log. Nil keeps none.
	Audit *slog.Logger
}

// Config is what an Authority is made from.
type Config struct {
	Settings
	Store *metadata.Store
	// Catalog is nil on a node that is no gateway, which then allows nothing inside a tenant but to superusers.
	Catalog *catalog.Catalog
	Metrics prometheus.Registerer
}

// Authority is one node's view of the principals and their rights, and the way to change them.
type Authority struct {
	cfg       Config
	users     *metadata.Shelf[user]
	issuers   *metadata.Shelf[issuer]
	rules     *metadata.Shelf[Rule]
	secrets   *metadata.Shelf[[]byte]
	index     ruleIndex
	verifiers verifierIndex
	passwords *passwordChecker
	ruleLimit int
	audit     *audit

	closers    []func()
	syncFailed atomic.Int64 // when catchUp last did, in Unix nanoseconds

	mu      sync.Mutex
	changed chan struct{} // closed and replaced by announce
}

// Open loads the users, issuers and rules.
func Open(ctx context.Context, cfg Config) (_ *Authority, err error) {
	a := &Authority{cfg: cfg, changed: make(chan struct{}), passwords: newPasswordChecker(), ruleLimit: maxRules, audit: newAudit(cfg.Audit, cfg.Metrics)}
	defer func() {
		if err != nil {
			a.Close()
		}
	}()
	if cfg.Anonymous != "" {
		if err := CheckName(cfg.Anonymous); err != nil {
			return nil, fmt.Errorf("the anonymous role: %w", err)
		}
	}
	if a.users, err = open(ctx, a, "users", func(_, _ []metadata.Item[user]) {}); err != nil {
		return nil, err
	}
	if a.issuers, err = open(ctx, a, "issuers", a.verifiers.apply); err != nil {
		return nil, err
	}
	if a.rules, err = open(ctx, a, metadata.RuleShelf, a.index.apply); err != nil {
		return nil, err
	}
	if a.secrets, err = open(ctx, a, "secrets", func(_, _ []metadata.Item[[]byte]) {}); err != nil {
		return nil, err
	}
	if cfg.Catalog != nil {
		a.followCatalog()
	}
	if cfg.Enforce {
		if err := a.bootstrap(ctx); err != nil {
			return nil, err
		}
	}
	return a, nil
}

func open[T any](ctx context.Context, a *Authority, name metadata.ShelfName, apply func(removed, added []metadata.Item[T])) (*metadata.Shelf[T], error) {
	shelf, err := metadata.OpenShelf(ctx, a.cfg.Store, name, func(removed, added []metadata.Item[T]) {
		apply(removed, added)
		a.announce()
	})
	if err == nil {
		a.closers = append(a.closers, shelf.Close)
	}
	return shelf, err
}

// followCatalog passes on changes to tenants, whose admins are in the catalog.
func (a *Authority) followCatalog() {
	stop, reshaped := make(chan struct{}), a.cfg.Catalog.Reshaped()
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-stop:
				return
			case <-reshaped:
				reshaped = a.cfg.Catalog.Reshaped()
				a.announce()
			}
		}
	})
	a.closers = append(a.closers, func() { close(stop); running.Wait() })
}

// Close stops following changes.
func (a *Authority) Close() {
	for _, closeOne := range a.closers {
		closeOne()
	}
	a.closers = nil
}

// Enforced reports whether clients must prove who they are.
func (a *Authority) Enforced() bool { return a.cfg.Enforce }

// Sync returns once decisions reflect every user, issuer and rule that was stored before the call.
func (a *Authority) Sync(ctx context.Context) error {
	var errs [3]error
	var syncs sync.WaitGroup
	for i, catchUp := range []func(context.Context) error{a.users.Sync, a.issuers.Sync, a.rules.Sync} {
		syncs.Go(func() { errs[i] = catchUp(ctx) })
	}
	syncs.Wait()
	return cmp.Or(errs[:]...)
}

// catchUp gives a login news of what was just stored through another node. While
// etcd is down, logins go on from memory, and only one in a while waits for it.
func (a *Authority) catchUp(ctx context.Context, shelf func(context.Context) error) {
	const wait, pause = time.Second, 10 * time.Second
	if time.Since(time.Unix(0, a.syncFailed.Load())) < pause {
		return
	}
	bounded, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	if shelf(bounded) != nil && ctx.Err() == nil {
		a.syncFailed.Store(time.Now().UnixNano())
	}
}

// Changed is closed by the next change that could take a right away, other than
// a credential's expiry. Take it before deciding, so that none is missed.
func (a *Authority) Changed() <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.changed
}

func (a *Authority) announce() {
	a.mu.Lock()
	defer a.mu.Unlock()
	close(a.changed)
	a.changed = make(chan struct{})
}
