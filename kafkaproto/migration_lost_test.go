package kafkaproto

import (
	"context"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"sluice/gateway/catalog"
	"sluice/geo/migrate"
)

func TestTopicsGoOnFromTheirCopiesWhenTheSourceIsLost(t *testing.T) {
	m := newMove(t)
	m.from.createTopic("t", 2)
	m.start("")
	m.to.write("t", "forwarded")
	m.from.transact("cut short", "t", "undecided")
	m.alike()
	var warnings []string
	alone := func(ctx context.Context) (migrate.Outcome, error) {
		o, err := m.PromoteAlone(ctx, catalog.Default(), "t")
		warnings = append(warnings, o.Warnings...)
		return o, err
	}
	m.mentions(m.until(alone), "the source answers")

	m.ok(m.from.Close())
	m.same(m.until(alone), "")
	m.mentions(warnings, "partition 0 of t has a transaction")
	m.same(m.to.write("t", "after"), "2")

	producers, err := m.to.admin.DescribeProducers(t.Context(), kadm.TopicsSet{"t": {0: {}}})
	m.ok(err)
	producers.EachProducer(func(p kadm.DescribedProducer) {
		if p.CurrentTxnStartOffset >= 0 {
			_, err := m.to.admin.WriteTxnMarkers(t.Context(), kadm.TxnMarkers{ProducerID: p.ProducerID, ProducerEpoch: p.ProducerEpoch, Topics: kadm.TopicsSet{"t": {0: {}}}})
			m.ok(err)
		}
	})
	m.same(m.to.read("t"), "[0:forwarded 2:after]")
	m.ok(m.Finish(t.Context(), catalog.Default()))
}
