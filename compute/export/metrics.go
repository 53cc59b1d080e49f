package export

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics are sums over the exports that run on this node.
type metrics struct {
	rows, aside, missed, read, commits, merged, failures prometheus.Counter
}

func newMetrics(registry prometheus.Registerer, s *Service) metrics {
	counter := func(name, help string) prometheus.Counter {
		return promauto.With(registry).NewCounter(prometheus.CounterOpts{Name: "sluice_export_" + name, Help: help})
	}
	sum := func(name, help string, labels prometheus.Labels, of func(*runner) int64) {
		promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{Name: "sluice_export_" + name, Help: help, ConstLabels: labels}, func() float64 {
			s.mu.Lock()
			defer s.mu.Unlock()
			var total int64
			for _, r := range s.runners {
				total += of(r)
			}
			return float64(total)
		})
	}
	sum("lag_offsets", "Offsets that wait to be exported, as last seen.", nil, func(r *runner) int64 { return r.lag.Load() })
	for _, state := range []State{Starting, Running, Delayed, Stopped} {
		sum("topics", "Exports that this gateway runs.", prometheus.Labels{"state": string(state)}, func(r *runner) int64 {
			if item, found := s.shelf.Get(keyOf(r.topic)); found && item.Value.state() == state {
				return 1
			}
			return 0
		})
	}
	return metrics{
		rows:     counter("rows_total", "Records that were committed as rows."),
		aside:    counter("set_aside_total", "Records that were set aside."),
		missed:   counter("missed_offsets_total", "Offsets that were deleted before they were exported."),
		read:     counter("read_bytes_total", "Stored bytes of the batches that were exported."),
		commits:  counter("commits_total", "Commits, those of merges and expiry included."),
		merged:   counter("merged_files_total", "Small files that were replaced by larger ones."),
		failures: counter("failures_total", "Attempts that failed, and will be made again."),
	}
}

// committed counts what a commit changed, and returns the offsets that it missed.
func (m *metrics) committed(before, after *state) (missed int64) {
	missed = after.missed() - before.missed()
	m.commits.Inc()
	m.rows.Add(float64(after.Heads[rowsTable].Rows - before.Heads[rowsTable].Rows))
	m.aside.Add(float64(after.Heads[asideTable].Rows - before.Heads[asideTable].Rows))
	m.missed.Add(float64(missed))
	return missed
}
