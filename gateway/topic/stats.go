package topic

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"sluice/gateway/subscription"
	"sluice/internal/id"
)

const (
	// rateWindow is the least time that a rate is averaged over, once that much has passed.
	rateWindow = 10 * time.Second
	// statsPatience bounds the reads that Stats makes.
	statsPatience = 3 * time.Second
)

// Stats describes a partition. Counts run from when it was loaded.
type Stats struct {
	Loaded time.Time `json:"loaded"`
	Owner  id.Node   `json:"owner"`
	// Start is the first offset that can be read, and End the one after the last.
	Start       id.Offset `json:"start"`
	End         id.Offset `json:"end"`
	StoredBytes int64     `json:"storedBytes"`
	// LastAppend is in Unix milliseconds, or 0 if no ledger has a record.
	LastAppend int64 `json:"lastAppend"`
	// BacklogBytes is that of the durable subscription that is furthest behind.
	BacklogBytes int64 `json:"backlogBytes"`
	// In counts what any protocol wrote. Out counts what subscriptions sent, but
	// for those that came and went between two looks.
	In            Traffic             `json:"in"`
	Out           Traffic             `json:"out"`
	Terminated    bool                `json:"terminated"`
	TopicEpoch    *uint64             `json:"topicEpoch,omitempty"`
	Producers     []ProducerStats     `json:"producers"`     // by name, and then those that wait, in order
	Subscriptions []SubscriptionStats `json:"subscriptions"` // by name
	Ledgers       []LedgerStats       `json:"ledgers"`       // oldest first; those only in the bucket are summed up
}

// Traffic is a count of records and of their bytes, and the recent rate of each in a second.
type Traffic struct {
	Messages    int64   `json:"messages"`
	Bytes       int64   `json:"bytes"`
	MessageRate float64 `json:"messageRate"`
	ByteRate    float64 `json:"byteRate"`
}

// ProducerStats describes a producer.
type ProducerStats struct {
	Name     string            `json:"name"`
	Address  string            `json:"address"`
	Client   string            `json:"client"`
	Metadata map[string]string `json:"metadata,omitempty"`
	Access   Access            `json:"access"`
	Waiting  bool              `json:"waiting"`
	Since    time.Time         `json:"since"`
	In       Traffic           `json:"in"`
}

// SubscriptionStats describes a subscription.
type SubscriptionStats struct {
	subscription.Stats
	// BacklogBytes estimates what is stored from the floor on.
	BacklogBytes int64 `json:"backlogBytes"`
	// MarkDelete is the last message wholly below the floor, or -1.
	MarkDelete id.Offset `json:"markDelete"`
	Out        Traffic   `json:"out"`
}

// LedgerStats describes a ledger.
type LedgerStats struct {
	ID          id.Ledger `json:"id"`
	FirstOffset id.Offset `json:"firstOffset"`
	EndOffset   id.Offset `json:"endOffset"`
	Bytes       int64     `json:"bytes"`
	Sealed      bool      `json:"sealed"`
	Created     int64     `json:"created"` // in Unix milliseconds
}

// Stats describes the partition. It reads the log at each subscription's floor,
// and makes do without if that is in a tier that does not answer.
func (p *Partition) Stats(ctx context.Context) (Stats, error) {
	ctx, cancel := context.WithTimeout(ctx, statsPatience)
	defer cancel()
	for _, sub := range p.set.List() {
		_ = p.crossGap(ctx, sub) // if not, its backlog counts more of them
	}
	s := Stats{Loaded: p.loaded, Owner: p.cfg.Node, Terminated: closed(p.ended)}
	s.In, s.Out, s.Subscriptions = p.measure()
	s.Start, s.End = p.log.Bounds()
	s.StoredBytes = p.log.BytesFrom(0)
	for _, l := range p.log.Outline() {
		if l.Bytes > 0 {
			s.LastAppend = l.LastAppend
		}
		s.Ledgers = append(s.Ledgers, LedgerStats{l.ID, l.FirstOffset, l.EndOffset, l.Bytes, l.Sealed, l.Created})
	}
	for i := range s.Subscriptions {
		sub := &s.Subscriptions[i]
		if sub.BacklogBytes = p.bytesFrom(sub.Floor); sub.Durable {
			s.BacklogBytes = max(s.BacklogBytes, sub.BacklogBytes)
		}
		sub.MarkDelete = sub.Floor - 1
		if before, err := p.Before(ctx, sub.Floor); err == nil {
			sub.MarkDelete = before
		}
	}
	for i := range s.Subscriptions {
		if stats, sub := &s.Subscriptions[i], p.set.Get(s.Subscriptions[i].Name); sub != nil {
			stats.Backlog = p.Backlog(ctx, sub, &stats.Stats)
		}
	}
	if err := p.Err(); err != nil {
		return Stats{}, err
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	s.TopicEpoch = p.epoch
	for _, producer := range p.producers {
		s.Producers = append(s.Producers, producer.stats())
	}
	slices.SortFunc(s.Producers, func(a, b ProducerStats) int { return cmp.Compare(a.Name, b.Name) })
	for _, producer := range p.waiting {
		s.Producers = append(s.Producers, producer.stats())
	}
	return s, nil
}

// meters are a partition's. They move only when they are looked at, so that
// neither a write nor an idle partition pays for them.
type meters struct {
	mu            sync.Mutex // guards the rest
	in, out       meter
	subscriptions map[*subscription.Subscription]meter
	looked        time.Time
	end           id.Offset // of the log, when last looked at
	ledger        id.Ledger // its last one then
	ledgerBytes   int64
}

// measure brings the meters up to date.
func (p *Partition) measure() (in, out Traffic, subscriptions []SubscriptionStats) {
	m := &p.meters
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	messages, bytes := p.written()
	in = m.in.read(now, m.in.last.messages+messages, m.in.last.bytes+bytes)

	messages, bytes = m.out.last.messages, m.out.last.bytes
	known := m.subscriptions
	m.subscriptions = map[*subscription.Subscription]meter{}
	for _, sub := range p.set.List() {
		stats := sub.Stats()
		sent, ok := known[sub]
		if !ok {
			sent = newMeter(m.looked)
		}
		messages, bytes = messages+stats.Sent-sent.last.messages, bytes+stats.SentBytes-sent.last.bytes
		subscriptions = append(subscriptions, SubscriptionStats{Stats: stats, Out: sent.read(now, stats.Sent, stats.SentBytes)})
		m.subscriptions[sub] = sent
	}
	m.looked = now
	return in, m.out.read(now, messages, bytes), subscriptions
}

// written is what the log has taken since the last call. The caller holds the meters' mutex.
func (p *Partition) written() (messages, bytes int64) {
	m := &p.meters
	before := m.end
	if p.memory != nil {
		total := m.ledgerBytes
		m.end, m.ledgerBytes = p.memory.written()
		return int64(m.end - before), m.ledgerBytes - total
	}
	ledgers := p.log.Outline()
	for _, l := range ledgers {
		if l.ID == m.ledger {
			bytes += l.Bytes - m.ledgerBytes
		} else if l.FirstOffset >= before {
			bytes += l.Bytes
		}
		m.end = max(m.end, l.EndOffset)
	}
	if n := len(ledgers); n > 0 {
		m.ledger, m.ledgerBytes = ledgers[n-1].ID, ledgers[n-1].Bytes
	}
	return int64(m.end - before), bytes
}

// meter turns readings of two counters into rates.
type meter struct{ older, newer, last reading }

type reading struct {
	at              time.Time
	messages, bytes int64
}

func newMeter(zeroAt time.Time) meter {
	zero := reading{at: zeroAt}
	return meter{zero, zero, zero}
}

func (m *meter) read(now time.Time, messages, bytes int64) Traffic {
	m.last = reading{now, messages, bytes}
	if now.Sub(m.newer.at) >= rateWindow {
		m.older, m.newer = m.newer, m.last
	}
	seconds := max(now.Sub(m.older.at).Seconds(), 1)
	return Traffic{messages, bytes, float64(messages-m.older.messages) / seconds, float64(bytes-m.older.bytes) / seconds}
}
