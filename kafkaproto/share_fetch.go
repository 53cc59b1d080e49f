package kafkaproto

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/managedlog"
	"sluice/gateway/quota"
	"sluice/internal/id"
	"sluice/kafkaproto/group"
)

// The modes of acquisition: MaxRecords may be exceeded to finish a batch, or may not.
const (
	batchOptimized = iota
	recordLimit
)

// shareFetchResponse is a reply whose records are still the logs' or the converter's own bytes.
type shareFetchResponse struct {
	*kmsg.ShareFetchResponse // all but the topics and the endpoints
	parts                    []*sharePart
	leaders                  []broker
	read                     fetchResponse // holds the records and their memory
}

// shareFetch serves ShareFetch. Version 2 adds renewal, and a strict limit on records.
func (s *session) shareFetch(ctx context.Context, req *kmsg.ShareFetchRequest) kmsg.Response {
	deadline := time.Now().Add(min(time.Duration(req.MaxWaitMillis)*time.Millisecond, maxFetchWait))
	resp := req.ResponseKind().(*kmsg.ShareFetchResponse)
	c, err := s.newShareCall(req.GroupID, req.MemberID, req.IsRenewAck)
	var fetched []*sharePart
	if err == nil {
		fetched, err = c.enter(req)
	}
	if err != nil {
		if errors.Is(err, kerr.ShareSessionLimitReached) {
			s.holdOff(ctx, deadline)
		}
		resp.ErrorCode, resp.ErrorMessage = errorCode(err), errorMessage(err)
		return resp
	}
	resp.AcquisitionLockTimeoutMillis = int32(c.rules.LockTime.Milliseconds())
	f := &shareFetchResponse{ShareFetchResponse: resp}
	f.read.memory.Budget = s.server.replyMemory
	returned := false
	defer func() {
		if !returned {
			f.read.release()
		}
	}()

	opening, cancel := context.WithTimeout(s.ctx, defaultTimeout)
	defer cancel()
	c.open(opening)
	c.acknowledge(opening)
	if req.ShareSessionEpoch == closingEpoch {
		c.close(opening)
	}
	for _, p := range fetched {
		s.takeSeat(&p.partition, quota.Out)
	}
	parallel(fetched, parallelReads, func(p *sharePart) { c.start(opening, p) })
	if len(fetched) > 0 {
		(&shareGathering{shareCall: c, req: req, fetched: fetched, read: &f.read}).poll(ctx, deadline)
	}

	for _, p := range c.parts {
		s.chargeRead(p.topic, p.id.Partition, p.batches)
	}
	f.leaders, f.ThrottleMillis = c.redirect(), s.meter.throttleMillis()
	f.parts = slices.DeleteFunc(c.parts, func(p *sharePart) bool { return !p.named && p.err == nil && len(p.acquired) == 0 })
	returned = true
	return f
}

// holdOff makes a refusal take as long as an empty poll, since clients ask again at once.
func (s *session) holdOff(ctx context.Context, deadline time.Time) {
	select {
	case <-time.After(time.Until(deadline)):
	case <-ctx.Done():
	case <-s.server.acceptor.Stopping().Done():
	}
}

// enter applies a request to its session, and returns the partitions to fetch from.
// Each request begins with another, so that a busy one starves none.
func (c *shareCall) enter(req *kmsg.ShareFetchRequest) (fetched []*sharePart, err error) {
	var added, forgotten, logs []id.Log
	acknowledges := false
	for _, t := range req.Topics {
		for _, asked := range t.Partitions {
			if err := c.checkNamed(); err != nil {
				return nil, err
			}
			p := c.part(id.Log{Topic: t.TopicID, Partition: asked.Partition})
			if !p.named {
				p.named, added = true, append(added, p.id)
			}
			for _, b := range asked.AcknowledgementBatches {
				p.acks, acknowledges = append(p.acks, shareAck{b.FirstOffset, b.LastOffset, b.AcknowledgeTypes}), true
			}
		}
	}
	for _, t := range req.ForgottenTopicsData {
		for _, index := range t.Partitions {
			forgotten = append(forgotten, id.Log{Topic: t.TopicID, Partition: index})
		}
	}
	switch {
	case req.ShareAcquireMode != batchOptimized && req.ShareAcquireMode != recordLimit:
		err = refuse(kerr.InvalidRequest, "%d is not a mode of acquisition", req.ShareAcquireMode)
	case req.IsRenewAck && req.MaxBytes|req.MinBytes|req.MaxRecords|req.MaxWaitMillis != 0:
		err = refuse(kerr.InvalidRequest, "a request that renews locks fetches nothing, so its limits and its wait must be 0")
	case req.ShareSessionEpoch != openingEpoch:
		logs, err = c.sessions.advance(c.who, req.ShareSessionEpoch, added, forgotten)
	case acknowledges:
		err = refuse(kerr.InvalidRequest, "a request that opens a share session cannot acknowledge")
	default:
		logs, err = c.sessions.open(c.ctx, c.who, added)
	}
	if err != nil || req.IsRenewAck {
		return nil, err
	}
	for i := range logs {
		fetched = append(fetched, c.part(logs[(i+int(req.ShareSessionEpoch))%len(logs)]))
	}
	return fetched, nil
}

// start sees that the group has its first offset in a partition.
func (c *shareCall) start(ctx context.Context, p *sharePart) {
	if p.err == nil {
		p.fail(p.share.Start(ctx, func() (id.Offset, error) { return firstShareOffset(ctx, p.log, c.settings.ShareOffsetReset) }))
	}
	if errorCode(p.err) == kerr.RequestTimedOut.Code || p.outOfRange() { // share consumers take these for fatal
		p.err = refuse(kerr.NotLeaderForPartition, "%v", p.err)
	}
}

func firstShareOffset(ctx context.Context, log *managedlog.Log, reset group.OffsetReset) (id.Offset, error) {
	start, end := log.Bounds()
	switch {
	case reset.Earliest:
		return start, nil
	case reset.ByDuration:
		at, found, err := log.SeekTime(ctx, max(time.Now().Add(-reset.Duration).UnixMilli(), 0))
		if found || err != nil {
			return at.Offset, err
		}
	}
	return end, nil
}
