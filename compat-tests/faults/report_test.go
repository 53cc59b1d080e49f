package faults

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime/pprof"
	"time"

	"sluice/compat-tests/faults/history"
)

// figures says how much a run did, so that one that did nothing stands out.
func (r *run) figures(h *history.History, recovery time.Duration) string {
	outcomes, reads, compacted := map[history.Outcome]int{}, len(h.Deliveries), 0
	type term struct {
		log   history.Log
		epoch int32
	}
	terms := map[term]bool{}
	for _, w := range h.Writes {
		outcomes[w.Outcome]++
	}
	txns := map[history.Outcome]int{}
	for _, outcome := range h.Transactions {
		txns[outcome]++
	}
	for _, s := range h.Scans {
		reads += len(s.Records)
		if s.Final != nil && s.Reader == kafkaAuditor {
			if s.Log.Topic == "state" { // elsewhere, gaps are also what transactions leave
				compacted += int(s.Final.End) - len(s.Records)
			}
			for _, record := range s.Records {
				terms[term{s.Log, record.Epoch}] = true
			}
		}
	}
	text := fmt.Sprintf("%s, %d faults: %d writes acknowledged, %d refused, %d unknown; %d reads, %d commits, %d takeovers, %d records compacted, %d objects; served again in %v",
		r.name, len(r.schedule), outcomes[history.Done], outcomes[history.Refused], outcomes[history.Unknown], reads, len(h.Commits),
		max(len(terms)-len(r.logs), 0), compacted, len(r.bucket.Keys()), recovery.Round(100*time.Millisecond))
	text += fmt.Sprintf("; %d transactions committed, %d aborted, %d unknown, %d late requests",
		txns[history.Done], txns[history.Refused], txns[history.Unknown], r.stragglers.Load())
	if r.filled.Load() {
		text += "; a disk was full"
	}
	return text
}

// saveStacks keeps what each node and the clients were waiting for. A node that
// does not answer leaves nothing.
func (r *run) saveStacks() {
	if file, err := os.Create(filepath.Join(r.dir, "clients.stacks")); err == nil {
		_ = pprof.Lookup("goroutine").WriteTo(file, 1)
		file.Close()
	}
	client := http.Client{Timeout: 5 * time.Second}
	for _, n := range r.cluster.Nodes {
		for suffix, path := range map[string]string{".stacks": "/debug/pprof/goroutine?debug=1", ".status": "/api/v1/status", ".metrics": "/metrics"} {
			if resp, err := client.Get("http://" + n.HTTPAddr + path); err == nil {
				text, _ := io.ReadAll(resp.Body)
				resp.Body.Close()
				_ = os.WriteFile(n.DataDir+suffix, text, 0o644)
			}
		}
	}
}
