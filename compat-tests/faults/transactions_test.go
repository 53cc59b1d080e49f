package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"sluice/compat-tests/faults/history"
	"sluice/compat-tests/faults/network"
)

const (
	// txnTimeout is also how long a client tries with one transaction. One that is meant to time out has shortTimeout.
	txnTimeout, shortTimeout = 8 * time.Second, 1500 * time.Millisecond
	// stablePatience is how long a healthy cluster may take to end what its clients have left open.
	stablePatience = 4 * txnTimeout
)

// A transactor is a client of either protocol, with one transaction at a time.
type transactor interface {
	// begin also connects, if need be.
	begin(ctx context.Context, timeout time.Duration) error
	send(ctx context.Context, w *history.Write) (offset int64, err error)
	end(ctx context.Context, commit bool) error
	// ending returns a test for the request that would end the open transaction.
	ending() func(request []byte) bool
	// drop leaves the open transaction without a word. If it is for good, no later one ends it either.
	drop(forGood bool)
	close()
}

// A fencer is a transactor whose place another client can take.
type fencer interface {
	supersede(ctx context.Context) error
}

// A plot is how a transaction goes.
type plot int

const (
	commits      plot = iota
	aborts            // after all its writes
	vanishes          // so that only its timeout ends it
	dawdles           // halfway, until about when it times out, and then tries to go on
	fencedMidway      // by a successor, and tries to go on
	fencedAtEnd
)

// A straggler is a request that reaches the server in the middle of its client's next transaction.
type straggler int

const (
	noStraggler straggler = iota
	lateEnd
	repeatedEnd
	lateWrite
)

type scene struct {
	plot
	straggler
}

// scenes are shuffled and then all played, so that a short run has each.
var scenes = []scene{
	{commits, noStraggler}, {commits, noStraggler}, {commits, noStraggler}, {commits, noStraggler}, {aborts, noStraggler},
	{commits, lateEnd}, {commits, lateEnd}, {aborts, lateEnd}, {aborts, lateEnd},
	{commits, repeatedEnd}, {aborts, repeatedEnd}, {commits, lateWrite}, {aborts, lateWrite},
	{plot: vanishes}, {plot: dawdles}, {plot: fencedMidway}, {plot: fencedAtEnd},
}

// A teller plays scenes with one client, for one goroutine.
type teller struct {
	*writer
	client transactor
	logs   []history.Log
	held   *network.Trap // of the last transaction
}

// transact starts a producer whose every transaction writes to all the logs.
func (r *run) transact(name string, logs []history.Log, client transactor) {
	r.expectWrites(name, logs)
	r.writers.start(func(ctx context.Context) {
		t := &teller{writer: r.newWriter(name), client: client, logs: slices.Clone(logs)}
		defer client.close()
		defer t.deliver()
		for first := []scene{{commits, noStraggler}}; ; first = nil {
			deck := slices.Clone(scenes)
			t.rng.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
			for _, s := range append(first, deck...) {
				if !sleep(ctx, pace) {
					return
				}
				if err := t.play(ctx, s); err != nil {
					r.logf("%s starts again after %v: %v", name, s, err)
					client.drop(false)
				}
			}
		}
	})
}

// play finishes its transaction even if the writers are stopped.
func (t *teller) play(writing context.Context, s scene) error {
	r := t.run
	ctx, cancel := context.WithTimeout(r.ctx, txnTimeout)
	defer cancel()
	timeout := txnTimeout
	if s.plot == vanishes || s.plot == dawdles {
		timeout = shortTimeout
	}
	if err := t.client.begin(ctx, timeout); err != nil {
		return err
	}
	txn, half := t.newTxn(), len(t.logs)/2
	t.rng.Shuffle(len(t.logs), func(i, j int) { t.logs[i], t.logs[j] = t.logs[j], t.logs[i] })
	err := r.sendAll(ctx, t.client, t.writes(txn, t.logs[:half]))
	t.deliver()

	successor, fenced := t.client.(fencer)
	fenced = fenced && (s.plot == fencedMidway || s.plot == fencedAtEnd)
	switch {
	case s.plot == vanishes:
		t.client.drop(true)
		return nil
	case s.plot == dawdles:
		sleep(writing, timeout)
	case s.plot == fencedMidway && fenced:
		err = errors.Join(err, successor.supersede(ctx))
	}
	if err == nil {
		writes := t.writes(txn, t.logs[half-1:])
		if id := []byte(writes[0].ID); s.straggler == lateWrite {
			t.trap(false, func(request []byte) bool { return bytes.Contains(request, id) })
		}
		err = r.sendAll(ctx, t.client, writes)
	}
	if s.plot == fencedAtEnd && fenced {
		err = errors.Join(err, successor.supersede(ctx))
	}

	if s.straggler == lateEnd || s.straggler == repeatedEnd {
		t.trap(s.straggler == repeatedEnd, t.client.ending())
	}
	switch {
	case err != nil || s.plot == aborts:
		if err != nil {
			r.logf("%s aborts after %v: %v", txn, s, err)
		}
		return t.client.end(ctx, false)
	case fenced:
		if err = t.client.end(ctx, true); err == nil {
			r.failf("%s was told that it had committed, after a successor had started", txn)
		}
		return err
	}
	return r.commitTxn(txn, func() error { return t.client.end(ctx, true) })
}

func (t *teller) writes(txn string, logs []history.Log) (writes []*history.Write) {
	for _, log := range logs {
		writes = append(writes, t.begin(history.Write{Log: log, Producer: t.name, Txn: txn}))
	}
	return writes
}

func (t *teller) trap(repeat bool, match func([]byte) bool) {
	t.held = t.run.delayer.Set(network.Trap{Match: match, Repeat: repeat, Limit: txnTimeout})
}

func (t *teller) deliver() {
	if t.held != nil && t.run.delayer.Deliver(t.held) {
		t.run.stragglers.Add(1)
		t.run.logf("%s had a request arrive late, before its write %d", t.name, t.count+1)
	}
	t.held = nil
}

// newTxn records a transaction, which must not take effect until it is asked to.
func (w *writer) newTxn() string {
	w.count++
	txn := fmt.Sprintf("transaction %d of %s", w.count, w.name)
	w.run.decide(txn, history.Refused)
	return txn
}

func (r *run) decide(txn string, outcome history.Outcome) {
	r.history.With(func(h *history.History) { h.Transactions[txn] = outcome })
}

func (r *run) commitTxn(txn string, commit func() error) error {
	r.decide(txn, history.Unknown)
	err := commit()
	if err == nil {
		r.decide(txn, history.Done)
	}
	return err
}

// sendAll sends writes at once, so a producer that promises order may have one for each log.
func (r *run) sendAll(ctx context.Context, client transactor, writes []*history.Write) error {
	errs := make([]error, len(writes))
	var sends sync.WaitGroup
	for i, w := range writes {
		sends.Go(func() {
			var offset int64
			if offset, errs[i] = client.send(ctx, w); errs[i] == nil {
				r.end(w, history.Done, offset)
			}
		})
	}
	sends.Wait()
	return errors.Join(errs...)
}

// within is for a call that may outlast its context, which is then left to itself.
func within[T any](ctx context.Context, call func() (T, error)) (value T, err error) {
	var late T
	done := make(chan error, 1)
	go func() {
		var err error
		late, err = call()
		done <- err
	}()
	select {
	case err = <-done:
		return late, err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

func doWithin(ctx context.Context, call func() error) error {
	_, err := within(ctx, func() (struct{}, error) { return struct{}{}, call() })
	return err
}

// expectCopies requires a pipeline to have committed a copy of every acknowledged write to its input.
func (r *run) expectCopies(pipeline string, input []history.Log) {
	r.inputs = append(r.inputs, input...)
	r.drained = append(r.drained, func(h *history.History, _ history.Time) error {
		read, copied := map[string]bool{}, map[string]bool{}
		for _, s := range h.Scans {
			for _, record := range s.Records {
				read[record.ID] = true
			}
		}
		for _, w := range h.Writes {
			if w.Pipeline == pipeline && (h.Promised(w) || read[w.ID]) {
				copied[w.Source] = true
			}
		}
		for _, w := range h.Writes {
			if h.Promised(w) && !copied[w.ID] && slices.Contains(input, w.Log) {
				return fmt.Errorf("%s has committed no copy of %s, at offset %d of %s", pipeline, w.ID, w.Offset, w.Log)
			}
		}
		return nil
	})
}

// awaitStable waits for each log's last stable offset to reach its present end, and records how far it came.
func (r *run) awaitStable() {
	for _, log := range r.logs {
		var bounds history.Bounds
		var deadline time.Time
		r.await("the last stable offset of "+log.String(), func(ctx context.Context) error {
			now, err := r.bounds(ctx, log)
			if err != nil {
				return err
			}
			if deadline.IsZero() {
				bounds.End, deadline = now.End, time.Now().Add(stablePatience)
			}
			if bounds.LastStable = now.LastStable; bounds.LastStable < bounds.End && time.Now().Before(deadline) {
				return errors.New("a transaction is open")
			}
			return nil
		})
		if r.ctx.Err() != nil {
			return
		}
		r.history.With(func(h *history.History) { h.Rests = append(h.Rests, history.Rest{Log: log, Bounds: bounds}) })
		if bounds.LastStable < bounds.End {
			r.saveStacks()
			r.failf("no reader can get to the end of %s", log)
		}
	}
}
