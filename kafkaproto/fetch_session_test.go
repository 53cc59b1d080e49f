package kafkaproto

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/catalog"
)

// fetcher is a client's side of a fetch session.
type fetcher struct {
	*testConn
	topic     *catalog.Topic
	version   int16
	id, epoch int32
}

// request moves each partition in offsets.
func (f *fetcher) request(offsets map[int32]int64) *kmsg.FetchRequest {
	req := fetchRequest(f.topic)
	req.Version, req.SessionID, req.SessionEpoch = f.version, f.id, f.epoch
	for i := range f.topic.Partitions {
		if offset, ok := offsets[i]; ok {
			p := fetchRequest(f.topic, offset).Topics[0].Partitions[0]
			p.Partition = i
			req.Topics[0].Partitions = append(req.Topics[0].Partitions, p)
		}
	}
	f.epoch++
	return req
}

// expect reads a reply as partition:end[bases], or partition!code.
func (f *fetcher) expect(req *kmsg.FetchRequest, want string) {
	f.t.Helper()
	resp, got := receive[*kmsg.FetchResponse](f.testConn, req), ""
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if p.ErrorCode != 0 {
				got += fmt.Sprint(p.Partition, "!", p.ErrorCode, " ")
			} else {
				got += fmt.Sprintf("%d:%d%v ", p.Partition, p.HighWatermark, basesOf(p.RecordBatches))
			}
		}
	}
	if f.id = resp.SessionID; got != want || resp.ErrorCode != 0 || f.id == 0 {
		f.t.Fatalf("v%d, epoch %d: got %q, error %d, session %d; want %q", f.version, req.SessionEpoch, got, resp.ErrorCode, f.id, want)
	}
}

func (f *fetcher) ask(req *kmsg.FetchRequest, want string) {
	f.t.Helper()
	f.send(req)
	f.expect(req, want)
}

func TestFetchSessionTellsOnlyWhatIsNew(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	for _, version := range []int16{7, 18} {
		name := fmt.Sprint("t", version)
		f, producer := &fetcher{testConn: s.dial(), topic: s.createTopic(name, 3), version: version}, s.dial()
		producer.produce(name, 0, batchOf(10))
		f.ask(f.request(map[int32]int64{0: 0, 1: 0}), "0:1[0] 1:0[] ")
		f.ask(f.request(nil), "0:1[0] ")
		f.ask(f.request(map[int32]int64{0: 1, 2: 0}), "2:0[] ")

		parked, asked := f.request(nil), s.metric("sluice_kafka_requests_total", "Fetch")
		parked.MinBytes, parked.MaxWaitMillis = 1, 300_000
		f.send(parked)
		s.awaitRequests(kmsg.Fetch, int(asked)+1)
		producer.produce(name, 1, batchOf(10))
		f.expect(parked, "1:1[0] ")

		// With room for one batch, partitions take turns, and the others tell only their ends.
		producer.produce(name, 2, batchOf(10))
		for _, want := range []string{"2:1[0] ", "1:1[0] ", "2:1[0] "} {
			req := f.request(nil)
			req.MaxBytes = 1
			f.ask(req, want)
		}
		req := f.request(map[int32]int64{0: 9})
		req.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: name, TopicID: f.topic.ID, Partitions: []int32{1, 2}}}
		f.ask(req, "0!1 ")
		f.ask(f.request(nil), "0!1 ")
		f.ask(f.request(map[int32]int64{0: 1}), "0:1[] ")
		f.ask(f.request(nil), "")

		stale := f.request(nil)
		stale.SessionEpoch--
		expectCode(t, "an old epoch", call[*kmsg.FetchResponse](f.testConn, stale).ErrorCode, kerr.InvalidFetchSessionEpoch)
		stale.Version, stale.SessionEpoch = 25-version, stale.SessionEpoch+1
		expectCode(t, "names and ids mixed", call[*kmsg.FetchResponse](f.testConn, stale).ErrorCode, kerr.FetchSessionTopicIDError)
		f.epoch--

		_, err := s.gateway.Catalog().Delete(t.Context(), f.topic.Name)
		s.ok(err)
		f.ask(f.request(nil), map[int16]string{7: "0!3 ", 18: "0!100 "}[version])
		f.epoch = closingEpoch
		if resp := call[*kmsg.FetchResponse](f.testConn, f.request(nil)); resp.SessionID != 0 || s.metric("sluice_kafka_fetch_sessions") != 0 {
			t.Errorf("closing left session %d", resp.SessionID)
		}
	}
}

func TestIdleFetchSessionOpensNoPartition(t *testing.T) {
	t.Parallel()
	const partitions = 500
	s := startServer(t, testOptions{})
	f := &fetcher{testConn: s.dial(), topic: s.createTopic("t", partitions), version: 18, epoch: 1}
	req := fetchRequest(f.topic, make([]int64, partitions)...)
	req.SessionEpoch = openingEpoch
	f.id = call[*kmsg.FetchResponse](f.testConn, req).SessionID
	s.dial().produce("t", 321, batchOf(10))
	eventually(t, "the session is given back", func() bool {
		cached, _ := s.fetches.find(holder{home: catalog.Default()}, &kmsg.FetchRequest{Version: 18, SessionID: f.id, SessionEpoch: 1})
		if cached != nil {
			defer s.fetches.giveBack(cached)
			if stirring, _ := cached.stirring(req); len(stirring) != 1 {
				t.Errorf("%d partitions are to be opened", len(stirring))
			}
		}
		return cached != nil
	})
	f.ask(f.request(nil), "321:1[0] ")
}

func TestFetchCacheIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, ns := newFetchCache(), holder{home: catalog.Default()}
		c.maxSessions, c.maxBytes = 2, 10*followedKey{}.cost()
		use := func(ns holder, id, epoch int32, partitions int) (int32, error) {
			req := fetchRequest(&catalog.Topic{}, make([]int64, partitions)...)
			req.SessionID, req.SessionEpoch = id, epoch
			s, err := c.take(ns, req)
			if s == nil {
				return 0, err
			}
			c.giveBack(s)
			return s.id, nil
		}
		expect := func(what string, ns holder, id, epoch int32, partitions int, opens bool, want *kerr.Error) int32 {
			t.Helper()
			got, err := use(ns, id, epoch, partitions)
			if expectCode(t, what, errorCode(err), want); (got != 0) != opens {
				t.Errorf("%s: got session %d", what, got)
			}
			return got
		}
		expect("too large", ns, 0, 0, 11, false, nil)
		first, second := expect("first", ns, 0, 0, 1, true, nil), expect("second", ns, 0, 0, 1, true, nil)
		expect("while all are in use", ns, 0, 0, 1, false, nil)
		expect("from another namespace", holder{}, first, 1, 0, false, kerr.FetchSessionIDNotFound)
		time.Sleep(sessionYields)
		expect("in use", ns, first, 1, 0, true, nil)
		third := expect("in place of an unused one", ns, 0, 0, 1, true, nil)
		expect("evicted", ns, second, 1, 0, false, kerr.FetchSessionIDNotFound)
		expect("outgrown", ns, third, 1, 10, false, kerr.FetchSessionIDNotFound)
		time.Sleep(sessionExpires)
		expect("later", ns, 0, 0, 1, true, nil)
		if c.count() != 1 || c.bytes.Held("") != (followedKey{}).cost() {
			t.Errorf("%d sessions of %d bytes are left", c.count(), c.bytes.Held(""))
		}
	})
}
