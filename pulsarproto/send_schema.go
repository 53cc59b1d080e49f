package pulsarproto

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"sluice/gateway/catalog"
	"sluice/gateway/conform"
	"sluice/gateway/record"
	"sluice/pulsarproto/wire"
)

const (
	// schemaPatience is how long a connection's reader waits for its turn to check a message, or to learn of its schema.
	schemaPatience = 2 * time.Second
	// A connection keeps this many refusals, for this long, for producers that are to come back.
	maxOwed  = 1 << 10
	owedTime = time.Minute
)

// applySchema acts on the topic's two policies for records, and returns the batch to store.
func (p *producer) applySchema(topic *catalog.Topic, batch record.Batch) (record.Batch, error) {
	checker, validate := p.session.server.gateway.Checker(), topic.Policy.Schemas.Validate
	ctx, cancel := context.WithTimeout(p.session.ctx, schemaPatience)
	defer cancel()
	// Go's client names a version only in a batch. Another schema than the producer's
	// may be the message's own, so one that does not fit is left as it came.
	var m record.PulsarMessage
	if p.stamp != "" && m.Open(batch.Payload) == nil && len(m.SchemaVersion) == 0 && !m.Encrypted {
		stamped := batch
		stamped.Payload = m.WithSchemaVersion([]byte(p.stamp))
		if validate {
			batch = stamped
		} else if fits, err := checker.Fits(ctx, topic.Name, stamped); fits || err != nil {
			return stamped, err
		}
	}
	if !validate {
		return batch, nil
	}
	return batch, checker.Check(ctx, topic.Name, batch)
}

// owed is the refusals that wait for their producers' next Producer command, by id.
//
// No SendError makes Go's client fail a send. Only one answer to a reconnect does
// and leaves the producer working: that of an exceeded backlog quota.
type owed map[uint64]owedRefusal

type owedRefusal struct {
	topic string
	err   error
	until time.Time
}

// outlivesQuota reports whether this is Go's client from 0.19 on. Before, that answer stopped a producer
// for good. One that does not know its version, as under go test, is taken to be recent.
func (c client) outlivesQuota() bool {
	var major, minor int
	_, err := fmt.Sscanf(strings.TrimLeft(strings.TrimPrefix(c.name, "Pulsar"), "- Gov"), "%d.%d", &major, &minor)
	return c.isGo() && (err != nil || major > 0 || minor >= 19)
}

// owe reports whether a send's refusal will be given when the producer reconnects.
func (p *producer) owe(err error) bool {
	s := p.session
	if _, refused := errors.AsType[*conform.RefusalError](err); !refused || !s.client.outlivesQuota() {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owed == nil || len(s.owed) >= maxOwed { // one that is forgotten is sent, and refused, again
		s.owed = owed{}
	}
	s.owed[p.id] = owedRefusal{topic: p.topic, err: err, until: time.Now().Add(owedTime)}
	return true
}

// takeOwed returns, once, the refusal that a producer has yet to hear.
func (s *session) takeOwed(cmd *wire.Producer) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, found := s.owed[cmd.ProducerID]
	if delete(s.owed, cmd.ProducerID); !found || r.topic != cmd.Topic || time.Now().After(r.until) {
		return nil
	}
	return refuse(wire.ProducerBlockedQuotaExceededException, "%v", r.err)
}
