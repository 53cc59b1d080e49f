package export

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"sluice/gateway/catalog"
	"sluice/internal/id"
)

// The defaults and bounds of Options.
const (
	DefaultCommitInterval = time.Minute
	MinCommitInterval     = 100 * time.Millisecond
	MaxCommitInterval     = 24 * time.Hour

	DefaultFileBytes = 128 << 20
	MinFileBytes     = 1 << 20
	MaxFileBytes     = 1 << 30
)

const (
	maxExports  = 10_000 // of a cluster
	maxURLBytes = 512
	// probeName is written and deleted to try a new place, within probeTimeout.
	probeName, probeTimeout = "probe", 10 * time.Second
)

// Options says how a topic is exported. What is zero stays as it is, or has its default.
type Options struct {
	// URL is the store under which the table has its folder.
	URL string `json:"url,omitempty"`
	// NewTable leaves the table of an export that was disabled, and begins another.
	NewTable             bool  `json:"newTable,omitempty"`
	CommitIntervalMillis int64 `json:"commitIntervalMillis,omitempty"`
	FileBytes            int64 `json:"fileBytes,omitempty"`
}

func (o Options) check(t *catalog.Topic) error {
	switch ms := o.CommitIntervalMillis; {
	case t.Name.Volatile:
		return fmt.Errorf("%w: topic %s stores nothing", ErrInvalid, t.Name)
	case ms != 0 && (ms < MinCommitInterval.Milliseconds() || ms > MaxCommitInterval.Milliseconds()):
		return fmt.Errorf("%w: the commit interval is %d ms, and must be from %s to %s", ErrInvalid, ms, MinCommitInterval, MaxCommitInterval)
	case o.FileBytes != 0 && (o.FileBytes < MinFileBytes || o.FileBytes > MaxFileBytes):
		return fmt.Errorf("%w: the size of a file is %d bytes, and must be from %d to %d", ErrInvalid, o.FileBytes, MinFileBytes, MaxFileBytes)
	case len(o.URL) > maxURLBytes:
		return fmt.Errorf("%w: the URL has more than %d bytes", ErrInvalid, maxURLBytes)
	}
	return checkPartitions(t)
}

// Enable starts a topic's export, goes on with one that was disabled, or changes one's options.
// It returns once the topic is held and the table is there, or the export has said why not.
func (s *Service) Enable(ctx context.Context, t *catalog.Topic, o Options) (Status, error) {
	if err := o.check(t); err != nil {
		return Status{}, err
	}
	var fresh *state
	err := s.shelf.Edit(ctx, keyOf(t.ID), func(old *state) (_ *state, err error) {
		var e state
		if old != nil {
			if e = *old; old.check() != nil {
				return nil, old.check()
			}
		}
		if old == nil || o.NewTable || o.URL != "" && trimURL(o.URL) != old.URL {
			if err := s.checkNew(t, old, o); err != nil {
				return nil, err
			}
			if fresh == nil {
				if fresh, err = s.newTable(ctx, t, o.URL); err != nil {
					return nil, err
				}
			}
			fresh.Asked, fresh.IntervalMillis, fresh.FileBytes = e.Asked, e.IntervalMillis, e.FileBytes
			e = *fresh
		}
		if !e.Enabled {
			e.Enabled, e.Held, e.Started, e.Error, e.Stopped = true, true, false, "", false
		}
		e.IntervalMillis = cmp.Or(o.CommitIntervalMillis, e.IntervalMillis, DefaultCommitInterval.Milliseconds())
		e.FileBytes = cmp.Or(o.FileBytes, e.FileBytes, DefaultFileBytes)
		e.Asked++
		return &e, nil
	})
	if err == nil {
		err = s.await(ctx, t, "it is enabled, and yet to start", func(e *state) (bool, error) { return e.state() != Starting, nil })
	}
	if err != nil {
		return Status{}, err
	}
	return s.Status(ctx, t)
}

// checkNew says why a topic cannot have a new table, if it cannot.
func (s *Service) checkNew(t *catalog.Topic, old *state, o Options) error {
	switch {
	case old == nil && s.shelf.Len() >= maxExports:
		return fmt.Errorf("%w: the cluster has its %d exports", ErrInvalid, maxExports)
	case old != nil && (old.Enabled || old.Held || !o.NewTable):
		return fmt.Errorf("%w: topic %s has its table at %s; for another, disable the export and enable it with a new table", ErrInvalid, t.Name, old.status().Location)
	case o.URL == "" && s.cfg.URL == "":
		return fmt.Errorf("%w: this gateway has no --offload-url, so a superuser must name a bucket or a shared directory", ErrInvalid)
	}
	return nil
}

func trimURL(url string) string {
	if strings.HasSuffix(url, "///") {
		return url
	}
	return strings.TrimSuffix(url, "/")
}

// newTable returns the record of an export to a new folder, which it has found that it can write to.
func (s *Service) newTable(ctx context.Context, t *catalog.Topic, url string) (*state, error) {
	e := &state{Version: stateVersion, Topic: t.ID, Name: t.Name, URL: trimURL(cmp.Or(url, s.cfg.URL))}
	if e.Folder, e.UUID = newFolder(t.Name); url == "" {
		e.Folder = defaultFolder + "/" + e.Folder
	}
	at, release, err := s.stores.place(e)
	if err != nil {
		return nil, fmt.Errorf("%w: %s", ErrInvalid, strings.TrimPrefix(err.Error(), "offload "))
	}
	defer release()
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if err = at.Put(ctx, probeName, []byte(e.UUID)); err == nil {
		err = at.Delete(ctx, probeName)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %s", ErrInvalid, err.Error())
	}
	return e, nil
}

// ask changes an export that exists, and has its runner look.
func (s *Service) ask(ctx context.Context, t *catalog.Topic, change func(*state)) error {
	return s.shelf.Edit(ctx, keyOf(t.ID), func(old *state) (*state, error) {
		if old == nil {
			return nil, notFound(t)
		}
		e := *old
		change(&e)
		e.Asked++
		return &e, old.check()
	})
}

// Disable stops a topic's export and leaves its table. It returns once the hold is released.
func (s *Service) Disable(ctx context.Context, t *catalog.Topic) error {
	if err := s.ask(ctx, t, func(e *state) { e.Enabled, e.Held = false, true; e.fence() }); err != nil {
		return err
	}
	return s.await(ctx, t, "it is disabled, and yet to release the topic", func(e *state) (bool, error) { return !e.Held || e.Enabled, nil })
}

// Flush returns once all that the topic had committed before the call is in the table that readers find.
func (s *Service) Flush(ctx context.Context, t *catalog.Topic) (Status, error) {
	e, err := s.latest(ctx, t)
	if err != nil {
		return Status{}, err
	}
	extents, err := s.cfg.Client.Survey(ctx, t, nil, true)
	if err != nil {
		return Status{}, err
	}
	goal := make([]id.Offset, len(extents))
	for i, extent := range extents {
		goal[i] = extent.Stable
	}
	if e.Enabled && !e.reached(goal) {
		if err := s.ask(ctx, t, func(*state) {}); err != nil {
			return Status{}, err
		}
	}
	var version int64 // the first that was seen to reach the goal
	err = s.await(ctx, t, "it is still catching up", func(e *state) (bool, error) {
		head := e.Heads[rowsTable]
		if version == 0 && e.reached(goal) {
			version = head.Version
		}
		switch {
		case version > 0 && head.Published().Version >= version:
			return true, nil
		case !e.Enabled:
			return false, fmt.Errorf("%w: the export of %s is disabled", ErrInvalid, t.Name)
		case e.Stopped:
			return false, fmt.Errorf("%w: %s", ErrInvalid, e.Error)
		}
		return false, nil
	})
	if err != nil {
		return Status{}, err
	}
	return s.Status(ctx, t)
}

// await returns once a topic's record is as wanted. If ctx ends first, the error says what.
func (s *Service) await(ctx context.Context, t *catalog.Topic, what string, wanted func(*state) (bool, error)) error {
	for {
		s.mu.Lock()
		changed := s.changed
		s.mu.Unlock()
		item, found := s.shelf.Get(keyOf(t.ID))
		if !found {
			return notFound(t)
		}
		if done, err := wanted(&item.Value); done || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return item.Value.behind(what)
		}
	}
}
