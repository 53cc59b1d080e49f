package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sluice/compat-tests/faults/history"
	"sluice/compat-tests/harness"
)

// A mutant is Sluice with one bug planted. The compiler is given the changed file
// as an overlay, so the product has no switch for it.
type mutant struct {
	name           string
	file, old, new string
	// The faults that bring the bug out, in the layout that a seed's remainder picks.
	kinds  []string
	layout uint64
	want   []history.Kind // any of them
	// transactional picks the workloads that run: those with transactions, or the others.
	transactional bool
}

var mutants = []mutant{
	{
		name: "no fence",
		file: "bookie/journal/queue.go", old: "case fence.Epoch < epoch:", new: "case false:",
		kinds: []string{"depose"}, layout: 1, want: []history.Kind{history.FencedAck, history.Conflict, history.Regress},
	},
	{
		name: "an ack before the quorum",
		file: "bookie/ledger/tally.go", old: "acked.count() < t.quorum.Ack", new: "acked.count() < 1",
		// A client that sees its records overwritten ends the run before the logs are read back.
		kinds: []string{"isolate"}, want: []history.Kind{history.Lost, history.Conflict},
	},
	{
		name: "no deduplication after a takeover",
		file: "gateway/managedlog/load.go", old: "last.summary.end, last.producers", new: "last.summary.end, producers{}",
		kinds: []string{"isolate", "kill"}, want: []history.Kind{history.Duplicate},
	},
	{
		name: "leaving the bookies before a manifest names the object",
		file: "gateway/managedlog/archive.go", old: "l.putManifest(ctx, old, ledgers); err != nil {\n\t\t\treturn err",
		new:   "l.putManifest(ctx, old, ledgers); err != nil {\n\t\t\tnext = old",
		kinds: []string{"bucket"}, want: []history.Kind{history.Lost, history.Skip},
	},
	{
		name: "a tombstone dropped before its time",
		file: "gateway/compact/pass.go", old: "!k.Tombstone || k.Offset >= min(p.ripe, p.hidden)", new: "!k.Tombstone",
		kinds: []string{"slow"}, want: []history.Kind{history.EarlyTombstone},
	},
	{
		name: "a tombstone dropped before its value",
		file: "gateway/compact/pass.go", old: "if !p.keys.put(k.Key, k.Offset) {", new: "if !k.Tombstone && !p.keys.put(k.Key, k.Offset) {",
		kinds: []string{"slow"}, want: []history.Kind{history.Revived},
	},
	{
		name: "a checkpoint that forgets the aborted",
		file: "gateway/managedlog/checkpoint.go", old: "o.noteAbort(&h)", new: "_ = h",
		kinds: []string{"kill"}, want: []history.Kind{history.AbortedRead}, transactional: true,
	},
	{
		name: "a late EndTxn that ends the next transaction",
		file: "gateway/txn/named.go", old: "by.Connected.Before(e.suspectBefore)", new: "false",
		kinds: []string{"reset"}, want: []history.Kind{history.Torn}, transactional: true,
	},
	{
		name: "a new coordinator that times nothing out",
		file: "gateway/txn/shard.go", old: "s.entered(e, Empty, nil)", new: "s.entered(e, Empty, nil)\n\t\te.due = e.due.Add(time.Hour)",
		kinds: []string{"kill"}, want: []history.Kind{history.StuckStable}, transactional: true,
	},
}

// source returns the path of the mutant's file, and its text with the bug.
func (m mutant) source(ctx context.Context) (path, text string, err error) {
	root, err := harness.Repository(ctx)
	if err != nil {
		return "", "", err
	}
	path = filepath.Join(root, m.file)
	original, err := os.ReadFile(path)
	if count := strings.Count(string(original), m.old); err == nil && count != 1 {
		err = fmt.Errorf("%s has %q %d times; plant %q where that code is now", m.file, m.old, count, m.name)
	}
	return path, strings.Replace(string(original), m.old, m.new, 1), err
}

func (m mutant) build(ctx context.Context, dir string) (string, error) {
	path, text, err := m.source(ctx)
	if err != nil {
		return "", err
	}
	changed, overlay := filepath.Join(dir, "changed.go"), filepath.Join(dir, "overlay.json")
	spec, err := json.Marshal(map[string]any{"Replace": map[string]string{path: changed}})
	if err := errors.Join(err, os.WriteFile(changed, []byte(text), 0o644), os.WriteFile(overlay, spec, 0o644)); err != nil {
		return "", err
	}
	return harness.Build(ctx, "sluice-mutant", "-overlay", overlay, "./cmd/sluice")
}

func TestEachBugCanStillBePlanted(t *testing.T) {
	for _, m := range mutants {
		if _, _, err := m.source(t.Context()); err != nil {
			t.Error(err)
		}
	}
}

func TestPlantedBugsAreCaught(t *testing.T) {
	const tries = 5
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			bin, err := m.build(t.Context(), t.TempDir())
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = os.Remove(bin) }()
			for i := range uint64(tries) {
				seed := i*uint64(len(layouts)) + m.layout
				p := newPlan(seed, *length, m.kinds...)
				if p.workloads = plainWorkloads; m.transactional {
					p.workloads = txnWorkloads
				}
				out := execute(t.Context(), p, bin, t.TempDir())
				if t.Logf("seed %d: %s\n%s", seed, out.figures, out.problems()); slices.ContainsFunc(out.anomalies, m.expects) {
					return
				}
			}
			t.Errorf("%d seeds showed none of %q", tries, m.want)
		})
	}
}

func (m mutant) expects(a history.Anomaly) bool { return slices.Contains(m.want, a.Kind) }
