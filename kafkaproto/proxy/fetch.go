package proxy

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxFetchBytes bounds what one fetch asks of the gateways together.
const maxFetchBytes = 32 << 20

// The epochs that open and close a session of either kind of fetch.
const (
	openingEpoch = 0
	closingEpoch = -1
)

func fetchedTopic(t *kmsg.FetchRequestTopic) (topicRef, *[]kmsg.FetchRequestTopicPartition) {
	return topicRef{t.Topic, t.TopicID}, &t.Partitions
}

func servedTopic(t *kmsg.FetchResponseTopic) (topicRef, *[]kmsg.FetchResponseTopicPartition) {
	return topicRef{t.Topic, t.TopicID}, &t.Partitions
}

// fetch polls every gateway that has one of the partitions. It grants no session, so each request names them all.
func (c *call) fetch(req *kmsg.FetchRequest) error {
	if req.Version >= 7 && req.SessionEpoch != openingEpoch && req.SessionEpoch != closingEpoch {
		return c.answer(&kmsg.FetchResponse{Version: req.Version, ErrorCode: kerr.FetchSessionIDNotFound.Code})
	}
	ps, err := shape[kmsg.FetchRequestTopic, kmsg.FetchRequestTopicPartition](fetchedTopic).split(req.Topics,
		func(topic topicRef, p *kmsg.FetchRequestTopicPartition) (*link, error) {
			return c.ownerOfPartition(topic, p.Partition)
		})
	if err == nil {
		ps, err = ps.atLeastOne(c)
	}
	if err != nil {
		return err
	}
	c.turn++
	ps = slices.Concat(ps[c.turn%len(ps):], ps[:c.turn%len(ps)])

	room := int(req.MaxBytes)
	req.SessionID, req.SessionEpoch, req.ForgottenTopics = 0, closingEpoch, nil
	req.MinBytes, req.MaxBytes = part(req.MinBytes, len(ps)), part(min(req.MaxBytes, maxFetchBytes), len(ps))
	poll := c.newPoll(len(ps))
	for _, p := range ps {
		req.Topics = p.items
		poll.ask(p.link, req)
	}
	if len(ps) == 1 {
		c.relay(poll.exchanges[0])
		return nil
	}
	c.finish = func() error {
		poll.await()
		taken := -1
		resp, err := joined(poll.exchanges, func(into, from *kmsg.FetchResponse) {
			if taken < 0 {
				taken = keepWithin(into, 0, room)
			}
			taken = keepWithin(from, taken, room)
			into.ErrorCode = cmp.Or(into.ErrorCode, from.ErrorCode)
			mergeTopics(&into.Topics, from.Topics, servedTopic)
		})
		if err != nil {
			return err
		}
		return c.answer(resp)
	}
	return nil
}

// part is one of n shares of a limit, rounded up.
func part(limit int32, n int) int32 {
	return int32((int64(max(limit, 0)) + int64(n) - 1) / int64(n))
}

// keepWithin leaves for a later fetch the records that there is no room for, and returns how much
// is taken. Each gateway may send one batch beyond its share, and a client allows for only one in all.
func keepWithin(resp *kmsg.FetchResponse, taken, room int) int {
	for _, t := range resp.Topics {
		for i := range t.Partitions {
			p := &t.Partitions[i]
			if size := len(p.RecordBatches); taken == 0 || taken+size <= room {
				taken += size
			} else if size > 0 {
				p.RecordBatches, p.AbortedTransactions = p.RecordBatches[:0], p.AbortedTransactions[:0]
			}
		}
	}
	return taken
}

// poll is requests that wait for records at several gateways at once.
type poll struct {
	*call
	links     []*link
	exchanges []*exchange
	arrived   chan struct{}
}

func (c *call) newPoll(gateways int) *poll {
	return &poll{call: c, arrived: make(chan struct{}, gateways)}
}

func (p *poll) ask(l *link, req kmsg.Request) {
	x := p.expect(req)
	x.arrived = p.arrived
	p.links, p.exchanges = append(p.links, l), append(p.exchanges, p.askFor(l, req, x))
}

// await waits for the first reply, and then has the other gateways answer with what they have.
// So nothing stays parked once the client has been answered.
func (p *poll) await() {
	<-p.arrived
	for i, x := range p.exchanges {
		select {
		case <-x.done:
		default:
			p.links[i].nudge(p.call)
		}
	}
	for range len(p.exchanges) - 1 {
		stop := p.watch(p.server.replyMemory) // the replies that have come hold some
		<-p.arrived
		stop()
	}
}
