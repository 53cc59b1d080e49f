package kafkaproto

import "context"

// recallLogTimes reads back the time that each duplicate was given when it first
// came. If that batch cannot be had, its producer keeps its own timestamps.
func (s *session) recallLogTimes(call *produceCall) {
	for i := range call.parts {
		p := &call.parts[i]
		if !p.stored() || !p.appended.Duplicate || !p.topic.Policy.LogTime {
			continue
		}
		ctx, cancel := context.WithDeadline(s.ctx, call.deadline)
		batches, err := p.log.Read(ctx, p.appended.Base, 1)
		cancel()
		if err == nil && len(batches.List) > 0 && batches.List[0].Base == p.appended.Base {
			if ms, ok := batches.List[0].LogTime(); ok {
				p.appended.LogTime = ms
			}
		}
		batches.Release()
	}
}
