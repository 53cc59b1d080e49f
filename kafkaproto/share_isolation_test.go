package kafkaproto

import (
	"math"
	"testing"

	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/gateway/record/recordtest"
	"sluice/internal/id"
	"sluice/kafkaproto/group"
)

// interleave writes, at these offsets, for transactions a, b and c:
//
//	0 plain   1 a, by Kafka   2 b, by Pulsar   3 c, by Kafka   4 plain
//
// It returns a way to end each.
func (r *shareRig) interleave() (end func(txn byte, outcome record.Outcome)) {
	must := func(err error) {
		r.t.Helper()
		if err != nil {
			r.t.Fatal(err)
		}
	}
	r.fill(1)
	log, err := r.gateway.Log(r.topic, 0)
	must(err)
	limits := record.Limits{MaxBytes: math.MaxInt32}
	for _, txn := range []byte("abc") {
		kafka := recordtest.New(nil, 0).From(int64(txn), 0, 0)
		kafka.Attributes = 0x10 // transactional
		b, err := record.ParseKafka(kafka.Bytes(), limits)
		if txn == 'b' {
			b, err = record.ParsePulsar(pulsarMessage(1, "v").Bytes(), limits, false)
		}
		must(err)
		b.Txn = id.Txn{txn}
		must(log.Admit(b.Txn, b.Producer))
		done := make(chan error, 1)
		must(log.Append(b, func(_ managedlog.Appended, err error) { done <- err }))
		must(<-done)
	}
	r.fill(1)
	return func(txn byte, outcome record.Outcome) {
		must(log.EndTxn(r.t.Context(), record.Marker{Txn: id.Txn{txn}, Outcome: outcome}))
	}
}

func TestShareIsolation(t *testing.T) {
	runShareCases(t, 1, map[string]func(*testing.T, *shareRig){
		"CommittedStopsAtTheStableOffsetAndHidesAborts": func(_ *testing.T, r *shareRig) {
			r.configure(group.ConfigShareIsolation, "read_committed")
			end := r.interleave()
			a := r.join("a")
			a.gets(9, "0-0#1")
			req := a.park()
			end('a', record.Abort)
			end('b', record.Abort)
			end('c', record.Commit)
			a.got(req, "3-4#1")
			a.acks(nil, 0, 0, ackAccept)
			a.acks(nil, 3, 4, ackAccept)
			r.stands("0:8+0")
		},
		"UncommittedGetsAllButMarkers": func(_ *testing.T, r *shareRig) {
			end := r.interleave()
			end('a', record.Abort)
			end('b', record.Abort)
			r.fill(1)
			r.join("a").gets(9, "0-4#1 7-7#1")
			r.stands("0:0+6")
		},
	})
}
