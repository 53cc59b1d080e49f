package registry

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"sluice/gateway/schema"
	"sluice/metadata"
)

// freshness is how sure a route must be that it has seen every change. After a miss, all must be.
type freshness int

const (
	// remembered is for what never changes.
	remembered freshness = iota
	// recent asks etcd, but goes on without it.
	recent
	// current fails without etcd.
	current
)

const (
	// glance is how long etcd is waited for by a request that can go on without it.
	glance = time.Second
	// patience is how long by one that cannot.
	patience = 10 * time.Second
	// respite is how long after a glance has failed the next is taken.
	respite = 5 * time.Second
)

// answer runs a route on a view that is as fresh as its answer needs.
func (r *request) answer(ctx context.Context, route *route) (any, error) {
	switch {
	case route.fresh == current || r.version == schema.Latest:
		if err := r.catchUp(ctx, patience); err != nil {
			return nil, err
		}
	case route.fresh == recent:
		r.glance(ctx)
	}
	reply, err := r.try(ctx, route)
	if err == nil || r.synced || r.changing {
		return reply, err
	}
	if _, refused := errors.AsType[*denial](err); refused && !errors.Is(err, schema.ErrNoSchema) {
		if r.glance(ctx); !r.synced { // without etcd, the rules in memory decide
			return nil, err
		}
	} else if !r.missed(err) {
		return nil, err
	} else if err := r.catchUp(ctx, patience); err != nil {
		return nil, err
	}
	return r.try(ctx, route)
}

func (r *request) try(ctx context.Context, route *route) (any, error) {
	if err := route.need(r); err != nil {
		return nil, err
	}
	if _, found := r.catalog.Namespace(r.name.Namespace); !found {
		return nil, fmt.Errorf("%w: %s", metadata.ErrNoNamespace, r.name.Namespace)
	}
	return route.serve(r, ctx)
}

// missed reports whether an error may be only this gateway's lag.
func (r *request) missed(err error) bool {
	return is(err, schema.ErrNoSubject, schema.ErrNoVersion, schema.ErrNoSchema, metadata.ErrNoNamespace) ||
		r.refers && errors.Is(err, schema.ErrInvalid)
}

func (r *request) glance(ctx context.Context) {
	if at := r.handler.cutOff.Load(); at == nil || time.Since(*at) > respite {
		_ = r.catchUp(ctx, glance) // synced says how it went
	}
}

// catchUp learns what was just stored through another gateway.
func (r *request) catchUp(ctx context.Context, limit time.Duration) error {
	if r.synced {
		return nil
	}
	brief, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var syncs errgroup.Group
	syncs.Go(func() error { return r.auth.Sync(brief) })
	syncs.Go(func() error { return r.catalog.Sync(brief) })
	syncs.Go(func() error { return r.store.Sync(brief) })
	if err := syncs.Wait(); err != nil {
		if ctx.Err() == nil {
			r.handler.cutOff.Store(new(time.Now()))
		}
		return refuse(codeUnavailable, "the cluster's metadata cannot be read: %v", err)
	}
	r.synced = true
	r.handler.cutOff.Store(nil)
	return nil
}
