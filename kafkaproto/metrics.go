package kafkaproto

import (
	"reflect"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/internal/budget"
)

type metrics struct {
	requests       []prometheus.Counter // by key
	errors         *prometheus.CounterVec
	dropped        *prometheus.CounterVec
	bytesIn        prometheus.Counter
	bytesOut       prometheus.Counter
	produceSeconds prometheus.Histogram
}

func newMetrics(registerer prometheus.Registerer, s *Server) *metrics {
	with := promauto.With(registerer)
	m := &metrics{
		requests: make([]prometheus.Counter, len(s.apis)),
		errors: with.NewCounterVec(prometheus.CounterOpts{
			Name: "sluice_kafka_errors_total", Help: "Error codes sent to Kafka clients.",
		}, []string{"api", "code"}),
		dropped: with.NewCounterVec(prometheus.CounterOpts{
			Name: "sluice_kafka_connections_dropped_total", Help: "Kafka connections that the server ended.",
		}, []string{"reason"}),
		bytesIn: with.NewCounter(prometheus.CounterOpts{
			Name: "sluice_kafka_received_bytes_total", Help: "Bytes read from Kafka clients.",
		}),
		bytesOut: with.NewCounter(prometheus.CounterOpts{
			Name: "sluice_kafka_sent_bytes_total", Help: "Bytes written to Kafka clients.",
		}),
		produceSeconds: with.NewHistogram(prometheus.HistogramOpts{
			Name: "sluice_kafka_produce_seconds", Help: "Time from reading a Produce to having its reply.",
			Buckets: prometheus.ExponentialBuckets(0.000125, 2, 18),
		}),
	}
	requests := with.NewCounterVec(prometheus.CounterOpts{
		Name: "sluice_kafka_requests_total", Help: "Kafka requests read.",
	}, []string{"api"})
	for key, a := range s.apis {
		if a != nil {
			m.requests[key] = requests.WithLabelValues(a.key.Name())
		}
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "sluice_kafka_connections", Help: "Open Kafka connections.",
	}, func() float64 { return float64(s.acceptor.Connections()) })
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "sluice_kafka_fetch_sessions", Help: "Fetch sessions that are kept.",
	}, func() float64 { return float64(s.fetches.count()) })
	for name, b := range map[string]*budget.Budget{"produce": s.produceMemory, "control": s.controlMemory, "reply": s.replyMemory} {
		with.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "sluice_kafka_memory_reserved_bytes", Help: "Memory reserved for Kafka requests and replies.",
			ConstLabels: prometheus.Labels{"budget": name},
		}, func() float64 { return float64(b.Reserved()) })
	}
	return m
}

func (m *metrics) countError(key kmsg.Key, code int16) {
	if code != 0 {
		m.errors.WithLabelValues(key.Name(), kerr.TypedErrorForCode(code).Message).Inc()
	}
}

// countErrors counts every ErrorCode field in a response, so that no handler
// has to. Produce and Fetch, which cannot afford reflection, count their own.
func (m *metrics) countErrors(a *api, resp kmsg.Response) {
	var walk func(reflect.Value)
	walk = func(v reflect.Value) {
		for i := range v.NumField() {
			switch field := v.Field(i); {
			case field.Kind() == reflect.Int16 && field.Int() != 0 && v.Type().Field(i).Name == "ErrorCode":
				m.countError(a.key, int16(field.Int()))
			case field.Kind() == reflect.Slice && field.Type().Elem().Kind() == reflect.Struct:
				for j := range field.Len() {
					walk(field.Index(j))
				}
			}
		}
	}
	walk(reflect.ValueOf(resp).Elem())
}
