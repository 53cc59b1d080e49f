package kafkaproto

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/catalog"
	"sluice/gateway/record/recordtest"
	"sluice/kafkaproto/group"
)

func (s *tiered) shareRig(topic *catalog.Topic) *shareRig {
	r := &shareRig{testServer: s.testServer, name: topic.Name.Name, topic: topic, admin: s.conn}
	r.configure(group.ConfigShareOffsetReset, "earliest")
	return r
}

func TestShareGroupReadsTheBucket(t *testing.T) {
	s := startTiered(t)
	a := s.shareRig(s.archived()).join("a")
	a.got(a.park(), "0-1#1")
}

func TestShareGroupHoldsNoCompactionBackAndIsSparedItsGaps(t *testing.T) {
	s := startTiered(t)
	r := s.shareRig(s.create(1, "cleanup.policy=compact"))
	a := r.join("a")
	a.gets(9, "")
	for _, keys := range []string{"ab", "cad", "ab"} {
		var records []kmsg.Record
		for i := range keys {
			records = append(records, kmsg.Record{Key: []byte(keys[i : i+1]), Value: []byte("v")})
		}
		s.conn.produce("t", 0, recordtest.Of(1, records...))
	}
	s.ok(s.gateway.Compact(t.Context(), r.topic, 0))
	eventually(t, "the log is compacted", func() bool { return s.log(r.topic, 0).Compaction().Clean == 7 })
	s.forget()
	r.testServer, r.admin = s.testServer, s.conn
	r.member("a").gets(9, "2-2#1 4-6#1")
	r.stands("0:2+4")
}
