package txn

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	unfinished prometheus.Gauge
	ended      *prometheus.CounterVec
	timeouts   prometheus.Counter
}

func newMetrics(r prometheus.Registerer) *metrics {
	with := promauto.With(r)
	return &metrics{
		unfinished: with.NewGauge(prometheus.GaugeOpts{
			Name: "sluice_transactions_unfinished", Help: "Transactions coordinated here that are open, or whose participants are being told the outcome.",
		}),
		ended: with.NewCounterVec(prometheus.CounterOpts{
			Name: "sluice_transactions_ended_total", Help: "Transactions whose participants have all been told the outcome.",
		}, []string{"outcome"}),
		timeouts: with.NewCounter(prometheus.CounterOpts{
			Name: "sluice_transactions_timeouts_total", Help: "Transactions that were aborted for being open too long.",
		}),
	}
}
