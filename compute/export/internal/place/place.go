// Package place is a folder in one of offload's stores, with the timeouts and
// retries that a store leaves to its caller.
package place

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"

	"sluice/offload/store"
)

const (
	callTimeout, checkTimeout = 2 * time.Minute, 15 * time.Second
	// A call is tried a few times, so that one lost request does not cost a commit all of its work.
	tries      = 3
	firstPause = 20 * time.Millisecond
	// maxWholeBytes bounds an object that is read whole.
	maxWholeBytes = 256 << 20
)

// Place is a folder. Names are relative to it.
type Place struct {
	store    store.Store
	prefix   string
	location string
}

// New is the folder of that name in a store that was opened at a URL.
func New(s store.Store, address, folder string) Place {
	return Place{s, folder + "/", Location(address, folder)}
}

// Location is a folder's name to Iceberg's readers, who do not unescape a path.
func Location(address, folder string) string {
	if u, err := url.Parse(address); err == nil {
		address = u.Scheme + "://" + u.Host + u.Path
	}
	return strings.TrimSuffix(address, "/") + "/" + folder
}

// Sub is a folder within p.
func (p Place) Sub(folder string) Place {
	return Place{p.store, p.prefix + folder + "/", p.Path(folder)}
}

// Location is p's name to readers.
func (p Place) Location() string { return p.location }

// Path is an object's name to readers.
func (p Place) Path(name string) string { return p.location + "/" + name }

// Name undoes Path, and fails for what lies outside p.
func (p Place) Name(path string) (string, error) {
	name, ok := strings.CutPrefix(path, p.location+"/")
	if !ok {
		return "", fmt.Errorf("%s is not in %s", path, p.location)
	}
	return name, nil
}

func (p Place) call(ctx context.Context, verb, name string, f func(ctx context.Context, name string) error) (err error) {
	if err := store.CheckName(p.prefix + name); err != nil {
		return err
	}
	for try, pause := 1, firstPause; ; try, pause = try+1, 8*pause {
		bounded, cancel := context.WithTimeout(ctx, callTimeout)
		err = f(bounded, p.prefix+name)
		if cancel(); err == nil {
			return nil
		}
		if try < tries && !errors.Is(err, store.ErrNotFound) {
			select {
			case <-time.After(pause):
				continue
			case <-ctx.Done():
			}
		}
		return fmt.Errorf("%s %s: %w", verb, p.Path(name), err)
	}
}

// Put stores an object.
func (p Place) Put(ctx context.Context, name string, data []byte) error {
	return p.call(ctx, "writing", name, func(ctx context.Context, name string) error { return p.store.Put(ctx, name, data) })
}

// Get reads an object whole.
func (p Place) Get(ctx context.Context, name string) (data []byte, err error) {
	err = p.call(ctx, "reading", name, func(ctx context.Context, name string) error {
		body, err := p.store.Get(ctx, name, 0, maxWholeBytes)
		if err != nil {
			return err
		}
		data, err = io.ReadAll(body)
		return errors.Join(err, body.Close())
	})
	return data, err
}

// Delete succeeds if there is no such object.
func (p Place) Delete(ctx context.Context, name string) error {
	return p.call(ctx, "deleting", name, p.store.Delete)
}

// Purge deletes the objects of a folder that dead picks, and aborts such uploads.
func (p Place) Purge(ctx context.Context, folder string, dead func(name string) bool) error {
	prefix := p.prefix + folder + "/"
	err := p.store.List(ctx, prefix, "", func(name string) error {
		if name = strings.TrimPrefix(name, p.prefix); dead(name) {
			return p.Delete(ctx, name)
		}
		return nil
	})
	if err == nil {
		err = p.store.Uploads(ctx, prefix, func(u store.Unfinished) error {
			if dead(strings.TrimPrefix(u.Name, p.prefix)) {
				return u.Abort(ctx)
			}
			return nil
		})
	}
	if err != nil {
		return fmt.Errorf("clearing %s of what no commit names: %w", p.Path(folder), err)
	}
	return nil
}

// Check fails unless an object is there. It gives up soon on a store that does not answer.
func (p Place) Check(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	return p.call(ctx, "looking for", name, func(ctx context.Context, name string) error {
		_, err := p.store.Size(ctx, name)
		return err
	})
}
