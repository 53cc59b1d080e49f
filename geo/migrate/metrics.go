package migrate

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct{ copied, forwarded prometheus.Counter }

func newMetrics(r prometheus.Registerer, s *Service) *metrics {
	with := promauto.With(r)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "sluice_migration_lag_offsets", Help: "How far this gateway's partitions are behind their sources."}, func() (lag float64) {
		s.mu.RLock()
		defer s.mu.RUnlock()
		for _, l := range s.links {
			for _, f := range l.allFollowers() {
				lag += float64(f.progress().lag())
			}
		}
		return lag
	})
	overTopics := func(name, help string, value func(passage) int64) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() (sum float64) {
			for _, item := range s.passages.List("") {
				sum += float64(value(item.Value))
			}
			return sum
		})
	}
	overTopics("sluice_migration_stray_offsets", "What sources have taken for the cluster's topics since their promotion.", func(p passage) int64 { return p.Strays })
	overTopics("sluice_migration_stopped_topics", "The cluster's topics whose copy has stopped.", func(p passage) int64 { return int64(min(len(p.Problem), 1)) })
	return &metrics{
		copied:    with.NewCounter(prometheus.CounterOpts{Name: "sluice_migration_copied_bytes_total", Help: "Bytes of batches copied from sources."}),
		forwarded: with.NewCounter(prometheus.CounterOpts{Name: "sluice_migration_forwarded_bytes_total", Help: "Bytes of batches that sources took from producers here."}),
	}
}
