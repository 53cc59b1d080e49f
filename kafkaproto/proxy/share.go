package proxy

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/internal/id"
)

// The limits of one connection.
const (
	maxShareSessions   = 16
	maxSharePartitions = 20_000
)

// turnWaitMillis bounds the wait of a ShareFetch for fewer records than there are gateways to ask.
const turnWaitMillis = 100

type shareMember struct{ group, id string }

// shareSession is a member's session with the proxy. It stands on one with each gateway, and ends, as they do, with the connection.
type shareSession struct {
	epoch    int32 // of the next request
	logs     map[id.Log]bool
	gateways map[*link]*gatewaySession
}

type gatewaySession struct {
	epoch int32
	logs  map[id.Log]bool
}

func nextEpoch(epoch int32) int32 { return epoch%math.MaxInt32 + 1 }

// shareCall is one ShareFetch or ShareAcknowledge.
type shareCall struct {
	*call
	who     shareMember
	share   *shareSession
	closing bool
	openers []*exchange
}

// enterShare checks a request against its session. Only a ShareFetch may open one.
func (c *call) enterShare(group, member *string, epoch int32, mayOpen bool) (*shareCall, *kerr.Error) {
	if group == nil || member == nil || len(*group)+len(*member) > unreservedBytes {
		return nil, kerr.InvalidRequest
	}
	who := shareMember{*group, *member}
	s := c.shares[who]
	switch {
	case epoch == openingEpoch && !mayOpen:
		return nil, kerr.InvalidShareSessionEpoch
	case epoch == openingEpoch && s != nil:
		s.logs = map[id.Log]bool{}
	case epoch == openingEpoch && len(c.shares) >= maxShareSessions:
		return nil, kerr.ShareSessionLimitReached
	case epoch == openingEpoch:
		s = &shareSession{logs: map[id.Log]bool{}, gateways: map[*link]*gatewaySession{}}
		c.shares[who] = s
	case s == nil:
		return nil, kerr.ShareSessionNotFound
	case epoch == closingEpoch:
		delete(c.shares, who)
	case epoch != s.epoch:
		return nil, kerr.InvalidShareSessionEpoch
	}
	s.epoch = nextEpoch(epoch)
	maps.DeleteFunc(s.gateways, func(l *link, _ *gatewaySession) bool { return !l.alive() })
	return &shareCall{call: c, who: who, share: s, closing: epoch == closingEpoch}, nil
}

// advance returns the session with a gateway, and the epoch of the request that is about to
// be sent in it. A new one is opened by a request of its own, since that may not acknowledge.
func (c *shareCall) advance(l *link, maxWaitMillis int32) (*gatewaySession, int32) {
	g := c.share.gateways[l]
	if g == nil {
		g = &gatewaySession{epoch: 1}
		c.share.gateways[l] = g
		opener := kmsg.NewPtrShareFetchRequest()
		opener.Version, opener.GroupID, opener.MemberID, opener.MaxWaitMillis = c.Body.GetVersion(), &c.who.group, &c.who.id, maxWaitMillis
		c.openers = append(c.openers, c.ask(l, opener))
	}
	if c.closing {
		return g, closingEpoch
	}
	epoch := g.epoch
	g.epoch = nextEpoch(epoch)
	return g, epoch
}

// conclude puts an opener's refusal in place of the one that followed from it. After a
// refusal the gateways' sessions are in doubt, so the client has to open its own again.
func (c *shareCall) conclude(code *int16, message **string) error {
	for _, x := range c.openers {
		if err := x.decode(); err != nil {
			return err
		}
		if opened := x.resp.(*kmsg.ShareFetchResponse); opened.ErrorCode != 0 {
			*code, *message = opened.ErrorCode, opened.ErrorMessage
		}
	}
	if *code != 0 {
		delete(c.shares, c.who)
	}
	return nil
}

type (
	sharedTopic     = kmsg.ShareFetchRequestTopic
	sharedPartition = kmsg.ShareFetchRequestTopicPartition
)

// shareFetch polls every gateway that has a partition of the session.
func (c *call) shareFetch(req *kmsg.ShareFetchRequest) error {
	refuse := func(code *kerr.Error) error {
		return c.answer(&kmsg.ShareFetchResponse{Version: req.Version, ErrorCode: code.Code, ErrorMessage: &code.Description})
	}
	if req.ShareSessionEpoch == openingEpoch && acknowledges(req) {
		return refuse(kerr.InvalidRequest)
	}
	sc, refusal := c.enterShare(req.GroupID, req.MemberID, req.ShareSessionEpoch, true)
	if refusal == nil && !sc.update(req) {
		refusal = kerr.ShareSessionLimitReached
	}
	if refusal != nil {
		return refuse(refusal)
	}
	named, wanted, err := sc.plan(req)
	if err != nil {
		return err
	}

	c.turn++
	poll, asked, pollers := c.newPoll(len(named)), *req, max(len(wanted), 1)
	req.MinBytes, req.MaxBytes = part(asked.MinBytes, pollers), part(min(asked.MaxBytes, maxFetchBytes), pollers)
	if asked.MaxRecords > 0 && int(asked.MaxRecords) < pollers {
		req.MaxWaitMillis = min(asked.MaxWaitMillis, turnWaitMillis)
	}
	place := c.turn
	for _, p := range named {
		var g *gatewaySession
		g, req.ShareSessionEpoch = sc.advance(p.link, asked.MaxWaitMillis)
		req.Topics, req.ForgottenTopicsData = g.change(p.items, wanted[p.link])
		req.MaxRecords = 0
		if len(wanted[p.link]) > 0 { // the shares add up to the limit, which may be strict
			req.MaxRecords = int32((int64(asked.MaxRecords) + int64(place%pollers)) / int64(pollers))
			place++
		}
		poll.ask(p.link, req)
	}
	c.finish = func() error {
		poll.await()
		resp, err := joined(poll.exchanges, func(into, from *kmsg.ShareFetchResponse) {
			into.ErrorCode, into.ErrorMessage = cmp.Or(into.ErrorCode, from.ErrorCode), cmp.Or(into.ErrorMessage, from.ErrorMessage)
			mergeTopics(&into.Topics, from.Topics, func(t *kmsg.ShareFetchResponseTopic) (topicRef, *[]kmsg.ShareFetchResponseTopicPartition) {
				return topicRef{id: t.TopicID}, &t.Partitions
			})
		})
		if err == nil {
			err = sc.conclude(&resp.ErrorCode, &resp.ErrorMessage)
		}
		if err != nil {
			return err
		}
		return c.answer(resp)
	}
	return nil
}

func acknowledges(req *kmsg.ShareFetchRequest) bool {
	return slices.ContainsFunc(req.Topics, func(t sharedTopic) bool {
		return slices.ContainsFunc(t.Partitions, func(p sharedPartition) bool { return len(p.AcknowledgementBatches) > 0 })
	})
}

// update applies a request's changes to its session, or ends a session that they make too large.
func (c *shareCall) update(req *kmsg.ShareFetchRequest) bool {
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			c.share.logs[id.Log{Topic: t.TopicID, Partition: p.Partition}] = true
		}
	}
	for _, t := range req.ForgottenTopicsData {
		for _, partition := range t.Partitions {
			delete(c.share.logs, id.Log{Topic: t.TopicID, Partition: partition})
		}
	}
	if c.closing {
		clear(c.share.logs)
	}
	total := 0
	for _, s := range c.shares {
		total += len(s.logs)
	}
	if total > maxSharePartitions {
		delete(c.shares, c.who)
	}
	return total <= maxSharePartitions
}

// plan returns, for each gateway that must hear of the request, the partitions that it
// names there, and those that the gateway's session is to have.
func (c *shareCall) plan(req *kmsg.ShareFetchRequest) (named portions[sharedTopic], wanted map[*link]map[id.Log]bool, err error) {
	var topics shape[sharedTopic, sharedPartition] = func(t *sharedTopic) (topicRef, *[]sharedPartition) {
		return topicRef{id: t.TopicID}, &t.Partitions
	}
	named, err = topics.split(req.Topics, func(topic topicRef, p *sharedPartition) (*link, error) { return c.ownerOfPartition(topic, p.Partition) })
	if err != nil {
		return nil, nil, err
	}
	wanted = map[*link]map[id.Log]bool{}
	for log := range c.share.logs {
		l, err := c.ownerOfPartition(topicRef{id: log.Topic}, log.Partition)
		if err != nil {
			return nil, nil, err
		}
		if wanted[l] == nil {
			wanted[l] = map[id.Log]bool{}
			named.of(l)
		}
		wanted[l][log] = true
	}
	for l, g := range c.share.gateways {
		if c.closing || len(g.logs) > 0 {
			named.of(l)
		}
	}
	named, err = named.atLeastOne(c.call)
	slices.SortFunc(named, func(a, b portion[sharedTopic]) int { return cmp.Compare(a.link.gateway.Node, b.link.gateway.Node) })
	return named, wanted, err
}

// change returns what a request must name and forget for the session to have just the wanted partitions.
func (g *gatewaySession) change(named []sharedTopic, wanted map[id.Log]bool) (_ []sharedTopic, forgotten []kmsg.ShareFetchRequestForgottenTopicsData) {
	has := make(map[id.Log]bool, len(g.logs))
	maps.Copy(has, g.logs)
	for _, t := range named {
		for _, p := range t.Partitions {
			has[id.Log{Topic: t.TopicID, Partition: p.Partition}] = true
		}
	}
	for log := range wanted {
		if !has[log] {
			named = append(named, sharedTopic{TopicID: log.Topic, Partitions: []sharedPartition{{Partition: log.Partition}}})
		}
	}
	for log := range has {
		if !wanted[log] {
			forgotten = append(forgotten, kmsg.ShareFetchRequestForgottenTopicsData{TopicID: log.Topic, Partitions: []int32{log.Partition}})
		}
	}
	g.logs = wanted
	return named, forgotten
}
